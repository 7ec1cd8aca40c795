// Loads the scene, and connects the parts.
import { blockText, takeArray } from "./arrays.js";
import { Frames } from "./frames.js";
import { listenForGestures } from "./gestures.js";
import { codeIn, followCode, shareLink } from "./link.js";
import { Panel } from "./panel.js";
import { Regions } from "./regions.js";
import { Renderer } from "./renderer.js";
import { RoomView } from "./room.js";
import { loadSplats } from "./splats.js";
import { along, mixed } from "./vectors.js";
import { View } from "./view.js";

const notice = document.getElementById("notice");

function showFailure(error) {
  [notice.children[0].textContent, notice.children[1].textContent] = ["This scene cannot be shown.", error.message];
  notice.hidden = false;
  document.getElementById("controls").hidden = true;
}

function newContext(canvas) {
  const gl = canvas.getContext("webgl2", { alpha: false, antialias: false, depth: false });
  if (!gl) throw new Error("It needs WebGL2. Turn on the browser's graphics acceleration, or try another browser.");
  if (!window.DecompressionStream) throw new Error("This browser is too old to unpack it. Use one from 2023 or later.");
  canvas.addEventListener("webglcontextlost", () => {
    showFailure(new Error("The browser took its graphics memory away. Close other tabs, and reload."));
  });
  return gl;
}

/** In a function of its own, so that the texels are freed once the GPU has them. */
async function load(gl, scene) {
  const { texels, ...splats } = await loadSplats(scene);
  const renderer = new Renderer(gl, scene, { texels, ...splats });
  return { splats, renderer, regions: new Regions(scene, splats, await takeArray("regions")) };
}

async function start() {
  if (!document.getElementById("end")) throw new Error("The file is cut short. Download it again, or ask for it again.");
  const canvas = document.getElementById("picture"), scene = JSON.parse(blockText("scene"));
  const { splats, renderer, regions } = await load(newContext(canvas), scene);
  const view = new (scene.isRoom ? RoomView : View)(scene), frames = new Frames(renderer, view, splats, showFailure);
  const home = scene.framesAll ? view.framing(regions.ballOf(null), view.eye, [0, Infinity]) : view.pose;
  const panel = new Panel(scene, {
    highlight(region) {
      renderer.highlight(region === null ? null : regions.bitsOf(region));
      frames.redraw();
    },
    visit(region) {
      const visit = scene.visits[region], [eye, center, radius] = [visit.slice(0, 3), visit.slice(3, 6), visit[6]];
      view.flyTo(view.framing(radius ? { center, radius } : regions.ballOf(region), eye));
    },
    followsCode(text) {
      if (codeIn(text)) followCode(codeIn(text), scene, view, panel);
      return Boolean(codeIn(text));
    },
  });

  const windowCamera = () => view.pinhole(canvas.clientWidth, canvas.clientHeight);
  const hitsAt = (pixel) => regions.hitsOf(renderer.alphasAt(windowCamera(), pixel), view);
  listenForGestures(canvas, view, {
    onClick(pixel) {
      if (scene.objects.length) panel.showObject(regions.objectOf(hitsAt(pixel)), { flies: false });
    },
    onDoubleClick(pixel) {
      const depth = regions.depthOf(hitsAt(pixel)), { focal, principal } = windowCamera();
      if (!depth) return;
      const ray = mixed(view.axesOf(view.pose), [...pixel.map((x, axis) => (x - principal[axis]) / focal[axis]), 1]);
      view.flyTo(view.approaching(along(view.eye, depth, ray)));
    },
  });
  document.getElementById("reset").onclick = () => {
    panel.search("");
    view.lens = view.homeLens;
    view.flyTo(home);
  };
  document.getElementById("link").onclick = () => shareLink(view, panel);
  document.body.className = scene.isRoom ? "in-room" : "about-object";
  const followAddress = () => followCode(location.hash.slice(1), scene, view, panel);
  addEventListener("hashchange", followAddress);

  view.jumpTo(home);
  followAddress();
  notice.hidden = true;
}

start().catch(showFailure);
