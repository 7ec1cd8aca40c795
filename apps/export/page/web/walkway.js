// Where the camera may stand and look: where the photos were, and the ways that they looked. See ../walkway.py.
import { along, clamp, minus, norm } from "./vectors.js";

const DEGREE = Math.PI / 180, TURN = 2 * Math.PI;
const STEEPEST = 89.8 * DEGREE;
const PITCH_SLACK = [-10 * DEGREE, 5 * DEGREE]; // below and above the photos' usual range
const YAW_MARGIN = 5 * DEGREE; // within their arc, since a window is often wider than a photo
const WIDEST_UNSEEN = 45 * DEGREE; // between the edges of two photos, for a turn to go on across it
const FLIGHT_CHECKS = 24, FLIGHT_SLACK = 3; // points along a flight, and their distance from a place, in reaches

/** An angle as its equal between 0 and a full turn. */
const wrapped = (angle) => angle - TURN * Math.floor(angle / TURN);

/** A camera that a link or a flight has put outside the limits stays free to come back, but goes no further out. */
export class Walkway {
  /** Without a walkway in the scene there are no limits. `anglesOf` gives a direction's yaw and pitch. */
  constructor({ walkway, lens }, anglesOf) {
    Object.assign(this, { places: [[0, 0, 0]], reach: Infinity, pitches: [-STEEPEST, STEEPEST], ...walkway });
    if (!walkway) return;
    const sights = walkway.sights.map(anglesOf);
    const [yaws, pitches] = ["yaw", "pitch"].map((key) => sights.map((sight) => sight[key]).sort((a, b) => a - b));
    const usual = [0.05, 0.95].map((fraction) => pitches[Math.floor(fraction * pitches.length)]);
    this.pitches = usual.map((pitch, end) => clamp(pitch + PITCH_SLACK[end], -STEEPEST, STEEPEST));
    const gaps = yaws.map((yaw, i) => (yaws[i + 1] ?? yaws[0] + TURN) - yaw), widest = Math.max(...gaps);
    if (widest > 2 * Math.atan(lens.size[0] / 2 / lens.focal[0]) + WIDEST_UNSEEN) {
      const half = Math.max(Math.PI - widest / 2 - YAW_MARGIN, 2 * YAW_MARGIN);
      this.arc = { middle: yaws[gaps.indexOf(widest)] + widest / 2 + Math.PI, half };
    }
  }

  /** The angles after a turn by that much, or by as much as is allowed. */
  turned({ yaw, pitch }, byYaw, byPitch) {
    const within = (from, by, low, high) => clamp(from + by, Math.min(low, from), Math.max(high, from));
    if (this.arc) {
      const { middle, half } = this.arc, fromMiddle = wrapped(yaw - middle + Math.PI) - Math.PI;
      byYaw = within(fromMiddle, byYaw, -half, half) - fromMiddle;
    }
    return { yaw: yaw + byYaw, pitch: within(pitch, byPitch, ...this.pitches) };
  }

  /** Where a move ends. It slides along the limit, in steps too short to leap a wall. */
  moved(eye, by) {
    const steps = Math.min(Math.ceil((2 * norm(by)) / this.reach), 200) || 1;
    for (let step = 0, gap = this.nearest(eye).gap; step < steps; step++) {
      const wanted = along(eye, 1 / steps, by), next = this.nearest(wanted);
      gap = Math.min(next.gap, Math.max(gap, this.reach));
      eye = gap < next.gap ? along(next.place, gap / next.gap, minus(wanted, next.place)) : wanted;
    }
    return eye;
  }

  /** Whether a straight flight keeps near enough to pass through no wall. */
  joins(from, to) {
    const most = Math.max(FLIGHT_SLACK * this.reach, this.nearest(from).gap, this.nearest(to).gap);
    const points = Array.from({ length: FLIGHT_CHECKS }, (_, i) => along(from, i / FLIGHT_CHECKS, minus(to, from)));
    return points.every((point) => this.nearest(point).gap <= most);
  }

  nearest([x, y, z]) {
    let place, least = Infinity;
    for (const each of this.places) {
      const square = (each[0] - x) ** 2 + (each[1] - y) ** 2 + (each[2] - z) ** 2;
      if (square < least) [place, least] = [each, square];
    }
    return { place, gap: Math.sqrt(least) };
  }
}
