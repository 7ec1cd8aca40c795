// Finding what was typed among the words that the page has answers for.
import { SYNONYMS } from "./synonyms.js";

const IRREGULAR = [
  ["person", "people"], ["child", "children"], ["man", "men"], ["mouse", "mice"], ["foot", "feet"], ["tooth", "teeth"],
  ["goose", "geese"], ["cactus", "cacti"], ["fe", "ves"], ["f", "ves"], ["y", "ies"],
  ...["s", "x", "z", "ch", "sh", "o"].map((ending) => [ending, `${ending}es`]),
];
const MOST_SUGGESTIONS = 6;
const LETTERS_PER_SLIP = 4.5;

const tidied = (text) => text.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

/** Without accents, punctuation or an article. Other scripts' marks are parts of letters, and stay. */
function plainWords(text) {
  const bare = tidied(text).normalize("NFD").replace(/[\u0300-\u036f'\u2019]/g, "").replaceAll("ß", "ss");
  const words = bare.split(/[\p{P}\s]+/u).filter(Boolean);
  return words.length > 1 && ["the", "a", "an"].includes(words[0]) ? words.slice(1) : words;
}

const plainKey = (text) => plainWords(text).join("");

/** The keys of the same phrase with one word in the other number. Most are no English, and nobody types those. */
function otherNumbers(text) {
  const words = plainWords(text);
  return words.flatMap((word, place) => {
    const swaps = [["", "s"], ...IRREGULAR].flatMap(([one, many]) => [[one, many], [many, one]]);
    const fitting = swaps.filter(([from]) => word.endsWith(from) && !(from === "s" && word.endsWith("ss")));
    const forms = fitting.map(([from, to]) => word.slice(0, word.length - from.length) + to);
    return forms.map((form) => [...words.slice(0, place), form, ...words.slice(place + 1)].join(""));
  });
}

/** How many letters must be added, dropped, changed or swapped with the next to make one text the other. */
function slipsBetween(one, other) {
  const rows = [Array.from({ length: other.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= one.length; i++) {
    const row = (rows[i] = [i]);
    for (let j = 1; j <= other.length; j++) {
      row[j] = Math.min(row[j - 1] + 1, rows[i - 1][j] + 1, rows[i - 1][j - 1] + (one[i - 1] !== other[j - 1]));
      const isSwap = i > 1 && j > 1 && one[i - 1] === other[j - 2] && one[i - 2] === other[j - 1];
      if (isSwap) row[j] = Math.min(row[j], rows[i - 2][j - 2] + 1);
    }
  }
  return rows[one.length][other.length];
}

export class Words {
  /** Each word is { text }, with a `region` if the scene has it. */
  constructor(words) {
    const earlierWin = [...words].reverse();
    this.exact = new Map(earlierWin.map((word) => [tidied(word.text), word]));
    const synonymsOf = ({ text }) => (Object.hasOwn(SYNONYMS, text) ? SYNONYMS[text].split(", ") : []);
    const spellings = [
      ...earlierWin.flatMap((word) => synonymsOf(word).map((text) => [text, word])),
      ...earlierWin.map((word) => [word.text, word]),
    ];
    this.spelt = spellings.map(([text, word]) => [plainKey(text), word]);
    const inOtherNumber = spellings.flatMap(([text, word]) => otherNumbers(text).map((key) => [key, word]));
    this.plain = new Map([...inOtherNumber, ...this.spelt]);
    this.plain.delete("");
    this.present = words.filter((word) => "region" in word).sort((a, b) => b.confidence - a.confidence);
  }

  find(text) {
    return this.exact.get(tidied(text)) ?? this.plain.get(plainKey(text));
  }

  /** The word that the text is nearly spelt as. Of equally near ones, one that the scene has. */
  nearest(text) {
    const typed = plainKey(text), most = Math.min(Math.floor(typed.length / LETTERS_PER_SLIP), 2);
    const near = this.spelt.filter(([key]) => Math.abs(key.length - typed.length) <= most);
    const costs = near.map(([key, word]) => slipsBetween(typed, key) + ("region" in word ? 0 : 0.5));
    const least = Math.min(...costs);
    return least < most + 1 ? near[costs.indexOf(least)][1] : undefined;
  }

  /** Words in the scene that complete the text. */
  completing(text) {
    const typed = ` ${plainWords(text).join(" ")}`;
    const fits = (word) => typed !== " " && ` ${plainWords(word.text).join(" ")}`.includes(typed);
    return this.present.filter(fits).slice(0, MOST_SUGGESTIONS);
  }

  /** Words in the scene that are a part of the text, as "bicycle" is of "red bicycle". */
  within(text) {
    const parts = new Set(plainWords(text).map((part) => this.plain.get(part)));
    return this.present.filter((word) => parts.has(word)).slice(0, MOST_SUGGESTIONS);
  }
}
