// Mouse, touch and keys, as moves of the view.

const CLICK_PX = 6; // a pointer that travels further is dragging
const SECOND_CLICK_MS = 300, SECOND_CLICK_PX = 30; // from one click's end to the start of the next
const KEY_STEP = 0.04;
const KEY_MOVES = {
  ArrowLeft: (view) => view.turn(KEY_STEP, 0),
  ArrowRight: (view) => view.turn(-KEY_STEP, 0),
  ArrowUp: (view) => (view.scene.isRoom ? view.pan(0, 0, KEY_STEP) : view.turn(0, KEY_STEP)),
  ArrowDown: (view) => (view.scene.isRoom ? view.pan(0, 0, -KEY_STEP) : view.turn(0, -KEY_STEP)),
  PageUp: (view) => view.turn(0, KEY_STEP),
  PageDown: (view) => view.turn(0, -KEY_STEP),
  KeyA: (view) => view.pan(KEY_STEP, 0),
  KeyD: (view) => view.pan(-KEY_STEP, 0),
  KeyW: (view) => view.pan(0, 0, KEY_STEP),
  KeyS: (view) => view.pan(0, 0, -KEY_STEP),
  KeyE: (view) => view.pan(0, KEY_STEP),
  KeyQ: (view) => view.pan(0, -KEY_STEP),
};

/** `onClick` and `onDoubleClick` are given a place in the canvas, in CSS pixels. A double click is no click. */
export function listenForGestures(canvas, view, { onClick, onDoubleClick }) {
  const pointers = new Map();
  let travelled = 0, firstClick = null;

  function grip() {
    const [[x0, y0], [x1, y1] = [x0, y0]] = pointers.values();
    return { x: (x0 + x1) / 2, y: (y0 + y1) / 2, spread: Math.hypot(x1 - x0, y1 - y0) };
  }

  function click(pixel) {
    const first = firstClick;
    firstClick = null;
    if (first && Math.hypot(pixel[0] - first.pixel[0], pixel[1] - first.pixel[1]) < SECOND_CLICK_PX) {
      return onDoubleClick(pixel);
    }
    firstClick = { pixel, timer: setTimeout(() => ((firstClick = null), onClick(pixel)), SECOND_CLICK_MS) };
  }

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
    travelled = pointers.size > 1 ? Infinity : 0;
    clearTimeout(firstClick?.timer);
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = grip();
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
    const after = grip(), side = Math.min(canvas.clientWidth, canvas.clientHeight);
    const dx = (after.x - before.x) / side, dy = (after.y - before.y) / side;
    travelled += side * Math.hypot(dx, dy);
    if (travelled < CLICK_PX) return;
    if (pointers.size === 1 && event.buttons <= 1 && !event.shiftKey) view.turn(dx, dy);
    else if (!view.scene.isRoom) view.pan(dx, dy);
    else view.pan(dx / 2, 0, dy / 2); // as if the floor were dragged
    if (before.spread && after.spread) view.zoom(before.spread / after.spread);
  };
  canvas.onpointerup = (event) => {
    const wasDown = pointers.delete(event.pointerId);
    if (wasDown && travelled < CLICK_PX && event.button === 0) click([event.offsetX, event.offsetY]);
    else firstClick = null;
  };
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    view.zoom(Math.exp(Math.tanh(pixels * (event.ctrlKey ? 0.02 : 0.003)) / 2)); // a trackpad's pinch sets ctrlKey
  };
  addEventListener("keydown", (event) => {
    const move = KEY_MOVES[event.code];
    if (!move || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
    event.preventDefault();
    move(view);
  });
}
