// The camera in a room: it turns on the spot and walks. Its poses have no distance, so their target is the eye.
import { clamp, dot, minus, mixed, norm } from "./vectors.js";
import { View } from "./view.js";

const TURN_GAIN = 1.6; // over the turn that would keep the picture under the finger
const LEAST_ZOOM = 0.75, MOST_ZOOM = 2; // of the lens; any more is a blur
const LEAST_PROGRESS = 0.3; // of a step; with less, the way is blocked
const OF_THE_WAY = 0.6; // to what was double-clicked

export class RoomView extends View {
  poseAt(eye, angles) {
    return { zoom: 1, ...angles, target: eye, distance: 0 };
  }

  /** It stays at `eye`, from where a photo saw the thing, and the lens does the rest. */
  framing({ center, radius }, eye) {
    const zoom = clamp(norm(minus(center, eye)) / this.distanceToFrame(radius), 1, MOST_ZOOM);
    return this.poseAt(eye, { ...this.anglesOf(minus(center, eye)), zoom });
  }

  approaching(point) {
    const ray = minus(point, this.eye), { up } = this.scene;
    const eye = this.walkway.moved(this.eye, mixed([ray, up], [OF_THE_WAY, -OF_THE_WAY * dot(ray, up)]));
    const zoom = clamp(norm(minus(point, eye)) / norm(ray) / (1 - OF_THE_WAY / 2), 1, MOST_ZOOM);
    return this.poseAt(eye, { ...this.anglesOf(minus(point, eye)), zoom });
  }

  turn(dx, dy) {
    const radians = (TURN_GAIN * Math.min(...this.lens.size)) / this.lens.focal[1] / this.pose.zoom;
    this.jumpTo({ ...this.pose, ...this.walkway.turned(this.pose, radians * dx, radians * dy) }, true);
  }

  /** On the level, but for `dy`. Walking brings the lens back to normal. */
  pan(dx, dy, ahead = 0) {
    const zoom = this.pose.zoom ** Math.exp(-8 * Math.hypot(dx, dy, ahead));
    this.jumpTo({ ...this.pose, zoom, target: this.walked([-dx, -dy, ahead]) }, true);
  }

  /** It walks. Where the way is blocked the lens takes over, and it is the first to go back. */
  zoom(factor) {
    const ahead = -Math.log(factor) / 2, target = this.walked([0, 0, ahead]);
    const progress = dot(minus(target, this.eye), this.levelAxes[2]) / (ahead * this.scene.distance);
    const { zoom } = this.pose, goesBack = (zoom - 1) * ahead < 0;
    if (progress > LEAST_PROGRESS && !goesBack) return this.jumpTo({ ...this.pose, target }, true);
    const least = this.walkway.arc ? 1 : LEAST_ZOOM; // a wider lens would show what no photo saw
    const limits = goesBack ? [Math.min(zoom, 1), Math.max(zoom, 1)] : [least, MOST_ZOOM];
    this.jumpTo({ ...this.pose, zoom: clamp(zoom / factor, ...limits) }, true);
  }

  get levelAxes() {
    return this.axesOf({ yaw: this.pose.yaw, pitch: 0, roll: 0 });
  }

  /** Right, down and ahead, in the scene's usual distance. */
  walked(steps) {
    return this.walkway.moved(this.eye, mixed(this.levelAxes, steps.map((step) => step * this.scene.distance)));
  }
}
