// The search box, the list of objects and the line that says what is shown. Text only ever goes in as text.
import { Words } from "./words.js";

const TYPING_MS = 350;
const GUESS = "Its name is a guess.";
const MOST_NAMESAKES = 4, MOST_PARTS = 12;

const byId = (id) => document.getElementById(id);
const nameOf = (object) => `${object.name ?? "object"}${object.isGuess ? "?" : ""}`;
const labelOf = (object) => `${nameOf(object)} #${object.id}`;

function newButton(label, onclick) {
  return Object.assign(document.createElement("button"), { textContent: label, onclick });
}

export class Panel {
  /** `highlight` takes a region or null, `visit` flies to one, and `followsCode` does if a text holds a view's code. */
  constructor(scene, { highlight, visit, followsCode }) {
    Object.assign(this, { scene, highlight, visit, words: new Words(scene.words), box: byId("search") });
    this.rows = new Map(scene.listed.map((index) => [scene.objects[index], this.newRow(scene.objects[index])]));
    byId("list").append(...this.rows.values());
    byId("objects").open = matchMedia("(min-width: 1100px) and (min-height: 500px)").matches;
    byId("objects").hidden = byId("pick-hint").hidden = !scene.objects.length;
    byId("missing").textContent = scene.missing;

    if (!scene.words.length) this.box.placeholder = "Paste a view's code";
    this.box.oninput = (event) => {
      clearTimeout(this.timer);
      if (event.data?.length !== 1 && followsCode(this.box.value)) return; // pasted, and not typed
      this.timer = setTimeout(() => this.search(this.box.value, { isFinal: false }), TYPING_MS);
    };
    this.box.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      if (!followsCode(this.box.value)) this.search(this.box.value);
      if (matchMedia("(pointer: coarse)").matches) this.box.blur(); // the keyboard hides the answer
    };
    addEventListener("keydown", (event) => event.key === "Escape" && this.search(""));
  }

  newRow(object) {
    const row = newButton(nameOf(object), () => this.showObject(object, { flies: true }));
    row.append(" ", Object.assign(document.createElement("small"), { textContent: `#${object.id}` }));
    if (object.isGuess) row.title = GUESS;
    return row;
  }

  /** `state` is what a link needs to show the same again. */
  show(status, { region = null, choices = [], state = {}, object } = {}) {
    clearTimeout(this.timer);
    this.state = state;
    this.highlight(region);
    byId("status").textContent = status;
    byId("choices").replaceChildren(...choices);
    this.tell("");
    for (const [listed, row] of this.rows) row.setAttribute("aria-pressed", listed === object);
  }

  /** A remark beside what is shown, with a text to copy. */
  tell(remark, code = "") {
    [byId("told").textContent, byId("code").textContent] = [remark, code];
  }

  search(text, { isFinal = true, flies = true } = {}) {
    if (this.box.value !== text) this.box.value = text;
    const typed = text.trim().replace(/^(.{60}).+/su, "$1…");
    if (!typed) return this.show("");
    const searching = (other) => newButton(other.text, () => this.search(other.text));
    const completions = this.words.completing(text).map(searching);
    const known = this.words.find(text), word = known ?? (completions.length ? undefined : this.words.nearest(text));
    if (word && "region" in word) {
      this.showWord(word, flies);
      return known || this.tell(`The nearest word to “${typed}”.`);
    }
    if (word) {
      // A name is only an object's best word, so the query may still doubt it.
      const named = [...this.rows.keys()].filter((object) => object.name === word.text).slice(0, MOST_NAMESAKES);
      const alike = named.map((object) => newButton(labelOf(object), () => this.showObject(object, { flies: true })));
      const choices = [...completions, ...alike];
      return this.show(`“${word.text}”: nothing found.${choices.length ? " Perhaps:" : ""}`, { choices });
    }
    if (completions.length && !isFinal) return this.show("", { choices: completions });
    const choices = completions.length ? completions : this.words.within(text).map(searching);
    const advice = choices.length ? "Perhaps:" : "Try an everyday English noun.";
    this.show(`“${typed}” is an unknown word: this page cannot tell whether it is here. ${advice}`, { choices });
  }

  showWord({ text, region, instances, confidence }, flies) {
    const facts = [instances.length ? `${instances.length} found` : "found"];
    if (confidence !== null) facts.push(`confidence ${confidence.toFixed(2)}`);
    const choices = instances.length < 2 ? [] : instances.map((instance, index) => newButton(index + 1, () => {
      choices.forEach((choice, other) => choice.setAttribute("aria-pressed", other === index));
      this.visit(instance);
    }));
    this.show(`${text}: ${facts.join(", ")}`, { region, choices, state: { find: text } });
    if (flies) choices.length ? choices[0].click() : this.visit(instances[0] ?? region);
  }

  /** Nothing, for undefined. */
  showObject(object, { flies }) {
    this.box.value = "";
    if (!object) return this.show("");
    const parent = this.scene.objects[object.parent];
    const choices = flies ? [] : [newButton("Go there", () => this.visit(object.region))];
    if (parent) choices.push(newButton(`Part of ${labelOf(parent)}`, () => this.showObject(parent, { flies })));
    const parts = this.scene.objects.filter((other) => this.scene.objects[other.parent] === object);
    if (parts.length) choices.push(newButton("Parts", () => this.showParts(object, parts, flies)));
    choices.push(newButton("Clear", () => this.show("")));
    this.show(labelOf(object), { region: object.region, choices, state: { object: object.id }, object });
    if (object.isGuess) this.tell(GUESS);
    if (flies) this.visit(object.region);
  }

  showParts(whole, parts, flies) {
    const clearest = parts.sort((a, b) => a.isGuess - b.isGuess || b.merit - a.merit).slice(0, MOST_PARTS);
    const choices = clearest.map((part) => newButton(labelOf(part), () => this.showObject(part, { flies })));
    this.show(`Parts of ${labelOf(whole)}:`, { region: whole.region, choices, state: this.state, object: whole });
  }
}
