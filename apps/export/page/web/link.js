// A view as a code, which is an address's fragment. docs/exporting.md lists its keys.
import { cross, dot } from "./vectors.js";

/** The code in a text that was pasted, or in a whole link. */
export const codeIn = (text) => text.match(/(?:^\s*|#)(camera=\S*)/)?.[1];

export function followCode(code, scene, view, panel) {
  const keys = new URLSearchParams(code);
  const camera = keys.get("camera")?.split(",").map(Number), hasCamera = camera !== undefined && isCamera(camera);
  const positive = (key, usual) => (keys.get(key) > 0 && keys.get(key) < Infinity ? Number(keys.get(key)) : usual);
  if (hasCamera) view.setCamera(camera, positive("distance", scene.distance), positive("zoom", 1));
  const object = scene.objects.find(({ id }) => String(id) === keys.get("object"));
  if (object) panel.showObject(object, { flies: !hasCamera });
  else panel.search(keys.get("find") ?? "", { flies: !hasCamera });
  if (camera && !hasCamera) panel.show("The camera in this link is cut short or damaged, so it was not used.");
  document.getElementById("controls").hidden = keys.get("controls") === "0";
}

/** A file's address is its path on this machine, which is private and no use on another. So only its code is shared. */
export async function shareLink(view, panel) {
  const { distance, zoom } = view.pose, keys = new URLSearchParams(panel.state);
  if (distance) keys.set("distance", distance.toPrecision(4));
  if (zoom !== 1) keys.set("zoom", zoom.toPrecision(4));
  const code = `#camera=${view.camera.map((x) => Number(x.toFixed(10)))}&${keys}`.replace(/&$/, "");
  history.replaceState(null, "", code);
  const isServed = location.protocol.startsWith("http"), text = isServed ? location.href : code;
  const use = isServed ? "" : " It opens this view when pasted into the search box of any copy of this page.";
  try {
    await navigator.clipboard.writeText(text);
    panel.tell(`${isServed ? "Link" : "Code"} copied.${use}`);
  } catch {
    panel.tell(`Copy this.${use}`, text);
  }
}

function isCamera(numbers) {
  if (numbers.length !== 18 || !numbers.every(Number.isFinite)) return false;
  const [right, down, forward] = [0, 4, 8].map((first) => numbers.slice(first, first + 3));
  return Math.abs(dot(cross(right, down), forward) - 1) < 0.01 && [12, 13, 16, 17].every((index) => numbers[index] > 0);
}
