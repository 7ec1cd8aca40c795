// The camera: a pose that orbits a target, a lens, and flights from one pose to another.
import { along, clamp, cross, dot, minus, mixed, norm, unit } from "./vectors.js";
import { Walkway } from "./walkway.js";

const FLIGHT_MS = 800;
const MARGIN = 1.35; // about a thing that is framed
const CLOSEST = 2.5; // to a thing that is framed, in near planes
const OF_A_PHOTOS_DISTANCE = [0.45, 1]; // any closer is a blur, and any further may be behind something

/** A pose is { target, distance, yaw, pitch, roll, zoom }. Its angles are measured from the scene's level. */
export class View {
  constructor(scene) {
    const { up } = scene, east = unit(cross(up, Math.abs(up[0]) < 0.7 ? [1, 0, 0] : [0, 1, 0]));
    Object.assign(this, { scene, level: [east, cross(up, east), up], onChange() {} });
    this.lens = this.homeLens = { ...scene.lens, principal: scene.lens.size.map((side) => side / 2) };
    this.walkway = new Walkway(scene, (direction) => this.anglesOf(direction));
    this.pose = this.poseAt(scene.eye, this.anglesOf(minus(scene.target, scene.eye)), scene.distance);
  }

  poseAt(eye, angles, distance) {
    return { zoom: 1, ...angles, distance, target: along(eye, distance, this.axesOf(angles)[2]) };
  }

  /** Right, down and forward. */
  axesOf({ yaw, pitch, roll }) {
    const { cos, sin } = Math;
    const forward = mixed(this.level, [cos(yaw) * cos(pitch), sin(yaw) * cos(pitch), sin(pitch)]);
    const right = mixed(this.level, [sin(yaw), -cos(yaw), 0]);
    const rolled = mixed([right, cross(forward, right)], [cos(roll), sin(roll)]);
    return [rolled, cross(forward, rolled), forward];
  }

  anglesOf(forward) {
    const [x, y, z] = this.level.map((axis) => dot(axis, forward));
    return { yaw: Math.atan2(y, x), pitch: Math.atan2(z, Math.hypot(x, y)), roll: 0 };
  }

  get forward() {
    return this.axesOf(this.pose)[2];
  }

  get eye() {
    return this.eyeOf(this.pose);
  }

  eyeOf(pose) {
    return along(pose.target, -pose.distance, this.axesOf(pose)[2]);
  }

  get focal() {
    return this.lens.focal.map((length) => this.pose.zoom * length);
  }

  /** The uniforms for a picture of that size. Its shorter side shows as much as the lens's does. */
  pinhole(width, height) {
    const { principal, size } = this.lens, scale = Math.min(width, height) / Math.min(...size);
    const axes = this.axesOf(this.pose);
    return {
      worldToCamera: [0, 1, 2].flatMap((column) => axes.map((row) => row[column])),
      eye: this.eye,
      focal: this.focal.map((length) => scale * length),
      principal: [width, height].map((side, axis) => side / 2 + scale * (principal[axis] - size[axis] / 2)),
      size: [width, height],
    };
  }

  /** The top three rows of world_to_camera in the capture's frame; then fx, fy, cx, cy, width and height. */
  get camera() {
    const eye = along(this.eye, 1, this.scene.center), { principal, size } = this.lens, { focal } = this;
    return [...this.axesOf(this.pose).flatMap((axis) => [...axis, -dot(axis, eye)]), ...focal, ...principal, ...size];
  }

  setCamera(numbers, distance, zoom) {
    const axes = [0, 4, 8].map((first) => numbers.slice(first, first + 3));
    const eye = minus(mixed(axes, [-numbers[3], -numbers[7], -numbers[11]]), this.scene.center);
    const angles = this.anglesOf(axes[2]), [right, down] = this.axesOf(angles);
    const roll = Math.atan2(dot(axes[0], down), dot(axes[0], right));
    const focal = numbers.slice(12, 14).map((length) => length / zoom);
    this.lens = { focal, principal: numbers.slice(14, 16), size: numbers.slice(16, 18) };
    this.jumpTo(this.poseAt(eye, { ...angles, roll, zoom }, distance));
  }

  jumpTo(pose, isMoving = false) {
    [this.pose, this.flight] = [pose, null];
    this.onChange(isMoving);
  }

  flyTo(pose) {
    const isCut = matchMedia("(prefers-reduced-motion: reduce)").matches;
    if (isCut || !this.walkway.joins(this.eye, this.eyeOf(pose))) return this.jumpTo(pose);
    const turns = Math.round((this.pose.yaw - pose.yaw) / (2 * Math.PI)); // the short way round
    this.flight = { from: this.pose, to: { ...pose, yaw: pose.yaw + 2 * Math.PI * turns }, start: performance.now() };
    this.onChange(true);
  }

  advance(now) {
    if (!this.flight) return;
    const { from, to, start } = this.flight;
    const time = clamp((now - start) / FLIGHT_MS, 0, 1), part = time * time * (3 - 2 * time);
    this.pose = { target: along(from.target, part, minus(to.target, from.target)) };
    for (const key of ["distance", "yaw", "pitch", "roll", "zoom"]) {
      this.pose[key] = (1 - part) * from[key] + part * to[key];
    }
    if (time === 1) this.flight = null;
    this.onChange(true);
  }

  /** From how far a ball fills the picture. */
  distanceToFrame(radius) {
    return (MARGIN * radius) / Math.sin(Math.atan(Math.min(...this.lens.size) / 2 / this.lens.focal[1]));
  }

  /** The pose that shows a ball from the direction of `eye`, from between `least` and `most` times as far. */
  framing({ center, radius }, eye, [least, most] = OF_A_PHOTOS_DISTANCE) {
    const ray = minus(center, eye), wanted = clamp(this.distanceToFrame(radius), least * norm(ray), most * norm(ray));
    return { ...this.anglesOf(ray), target: center, distance: Math.max(wanted, CLOSEST * this.scene.near), zoom: 1 };
  }

  /** The pose after a double click on that point. */
  approaching(point) {
    return this.framing({ center: point, radius: 0 }, this.eye, [0.7, 0.7]);
  }

  /** A visitor's own move, which takes the camera no further from the walkway. */
  moveTo(pose) {
    const eye = this.eyeOf(pose), allowed = this.walkway.moved(this.eye, minus(eye, this.eye));
    this.jumpTo({ ...pose, target: along(pose.target, 1, minus(allowed, eye)) }, true);
  }

  /** Moves are in shorter sides of the picture. */
  turn(dx, dy) {
    this.moveTo({ ...this.pose, ...this.walkway.turned(this.pose, -2.5 * dx, -2.5 * dy) });
  }

  pan(dx, dy, ahead = 0) {
    const span = (this.pose.distance * Math.min(...this.lens.size)) / this.lens.focal[1];
    const target = along(this.pose.target, span, mixed(this.axesOf(this.pose), [-dx, -dy, ahead]));
    this.moveTo({ ...this.pose, target });
  }

  /** Close to the target, the camera pushes it along, so that zooming never stalls. */
  zoom(factor) {
    const { eye, forward, pose } = this, wanted = Math.min(pose.distance * factor, 100 * this.scene.distance);
    const ahead = dot(minus(this.walkway.moved(eye, mixed([forward], [pose.distance - wanted])), eye), forward);
    const distance = Math.max(pose.distance - ahead, Math.min(pose.distance, 0.1 * this.scene.distance));
    this.moveTo(this.poseAt(along(eye, ahead, forward), pose, distance));
  }
}
