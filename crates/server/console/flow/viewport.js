// Which part of the drawing shows: panning, zooming and the minimap.

import { s } from "../dom.js";
import { WIDTH, worst } from "./layout.js";

const ZOOMS = { least: 0.02, most: 2.5 };
/** A press that moves further is a drag, and no click. */
const SLACK = 4;
const PADDING = 24;

export class Viewport {
  x = 0;
  y = 0;
  zoom = 1;
  wasDragged = false;
  /** Set until someone pans or zooms. @type {(() => void) | null} */
  refit = null;
  /** @type {SVGSVGElement | null} */
  canvas = null;

  get transform() {
    return `translate(${this.x} ${this.y}) scale(${this.zoom})`;
  }

  get size() {
    return this.canvas?.getBoundingClientRect() ?? new DOMRect();
  }

  /** What shows, in the drawing's units. */
  get frame() {
    return {
      x: -this.x / this.zoom,
      y: -this.y / this.zoom,
      width: this.size.width / this.zoom,
      height: this.size.height / this.zoom,
    };
  }

  /** @param {SVGSVGElement} canvas @param {SVGSVGElement} minimap */
  attach(canvas, minimap) {
    this.canvas = canvas;
    canvas.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        this.scale(Math.exp(-Math.max(-100, Math.min(100, event.deltaY * (event.ctrlKey ? 8 : 1))) / 500), [
          event.clientX - this.size.x,
          event.clientY - this.size.y,
        ]);
      },
      { passive: false },
    );
    canvas.onpointerdown = (down) => {
      const { x, y } = this;
      this.wasDragged = false;
      canvas.onpointermove = (move) => {
        const [dx, dy] = [move.clientX - down.clientX, move.clientY - down.clientY];
        if (!move.buttons || (!this.wasDragged && Math.hypot(dx, dy) < SLACK)) return;
        this.wasDragged = true;
        canvas.setPointerCapture(down.pointerId);
        this.move(x + dx, y + dy);
      };
    };
    canvas.onpointerup = () => (canvas.onpointermove = null);
    minimap.onpointerdown = minimap.onpointermove = (event) => {
      const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(minimap.getScreenCTM()?.inverse());
      if (event.buttons) this.centre(point.x, point.y);
    };
    new ResizeObserver(() => (this.refit ? this.refit() : this.move(this.x, this.y))).observe(canvas);
  }

  /** It draws nothing again, so it is smooth at any size. @param {number} x @param {number} y */
  move(x, y) {
    [this.x, this.y, this.refit] = [x, y, null];
    this.canvas?.firstElementChild?.setAttribute("transform", this.transform);
    for (const [name, value] of Object.entries(this.frame))
      document.querySelector(".minimap .frame")?.setAttribute(name, String(value));
  }

  /** @param {number} factor @param {Point} around */
  scale(factor, [x, y] = [this.size.width / 2, this.size.height / 2]) {
    const before = this.zoom;
    this.zoom = Math.max(ZOOMS.least, Math.min(ZOOMS.most, before * factor));
    this.move(x - ((x - this.x) * this.zoom) / before, y - ((y - this.y) * this.zoom) / before);
  }

  /** @param {number} x @param {number} y */
  centre(x, y) {
    this.move(this.size.width / 2 - x * this.zoom, this.size.height / 2 - y * this.zoom);
  }

  /** What does not fit at the `least` zoom starts at the top left. @param {{ width: number, height: number }} layout */
  fit({ width, height }, least = ZOOMS.least) {
    const room = this.size;
    this.zoom = Math.max(least, Math.min(1, (room.width - 2 * PADDING) / width, (room.height - 2 * PADDING) / height));
    this.move(
      Math.max(PADDING, (room.width - width * this.zoom) / 2),
      Math.max(PADDING, (room.height - height * this.zoom) / 3),
    );
    if (this.zoom > least) this.refit = () => this.fit({ width, height }, least);
  }

  /** Moves as little as it takes to show a card. @param {Box} box */
  reveal(box) {
    if (this.refit) return this.refit();
    const { x, y, width, height } = this.frame;
    const shift = (/** @type {number} */ before, /** @type {number} */ after) =>
      (before < PADDING ? PADDING - before : Math.min(0, after - PADDING)) * this.zoom;
    this.move(
      this.x + shift(box.x - x, x + width - box.x - WIDTH),
      this.y + shift(box.y - y, y + height - box.y - box.height),
    );
  }

  /** @param {KeyboardEvent} event */
  steer(event) {
    const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    if (step) this.move(this.x + step[0], this.y + step[1]);
    if (factor) this.scale(factor);
  }

  /** @param {Layout} layout */
  minimap({ boxes, width, height }) {
    const cards = boxes.map((box) =>
      s("rect", { class: worst(box).health, x: box.x, y: box.y, width: WIDTH, height: box.height, rx: 12 }),
    );
    return s(
      "svg",
      { class: "minimap", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Minimap" },
      s("g", {}, cards),
      s("rect", { class: "frame", ...this.frame }),
    );
  }
}
