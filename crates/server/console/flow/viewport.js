// Decides which part of the data flow is visible: panning, zooming and the minimap.
//
// The drawing is scaled by `zoom` and then shifted by `x` and `y`, which are in screen pixels.

import { svg } from "../dom.js";
import { CARD_WIDTH, worstMember } from "./layout.js";

export const ZOOM_IN_FACTOR = 1.25;
export const ZOOM_OUT_FACTOR = 0.8;
const MIN_ZOOM = 0.02;
const MAX_ZOOM = 2.5;

/** A press that moves this many pixels is a drag, and not a click. */
const DRAG_THRESHOLD = 4;
const PADDING = 24;
const PAN_STEP = 80;

/** A pinch on a touchpad arrives as small wheel events with Ctrl held, which need amplifying. */
const PINCH_GAIN = 8;
const MAX_WHEEL_DELTA = 100;
/** Scrolling this far zooms by a factor of e. */
const WHEEL_ZOOM_DISTANCE = 500;

/** @type {Record<string, Point | undefined>} */
const PAN_KEYS = {
  ArrowLeft: [PAN_STEP, 0],
  ArrowRight: [-PAN_STEP, 0],
  ArrowUp: [0, PAN_STEP],
  ArrowDown: [0, -PAN_STEP],
};

/** @type {Record<string, number | undefined>} */
const ZOOM_KEYS = { "+": ZOOM_IN_FACTOR, "=": ZOOM_IN_FACTOR, "-": ZOOM_OUT_FACTOR };

export class Viewport {
  x = 0;
  y = 0;
  zoom = 1;
  /** Whether the last press was a drag, in which case its click must be ignored. */
  wasDragged = false;
  /**
   * Repeats the last `fit` for a new size of the canvas. Panning or zooming clears it.
   * @type {(() => void) | null}
   */
  refit = null;
  /** @type {SVGSVGElement | null} */
  canvas = null;

  get transform() {
    return `translate(${this.x} ${this.y}) scale(${this.zoom})`;
  }

  /** The canvas's rectangle on the screen. */
  get bounds() {
    return this.canvas?.getBoundingClientRect() ?? new DOMRect();
  }

  /** The visible rectangle, in the drawing's units. */
  get visibleArea() {
    const { width, height } = this.bounds;
    return {
      x: -this.x / this.zoom,
      y: -this.y / this.zoom,
      width: width / this.zoom,
      height: height / this.zoom,
    };
  }

  /**
   * Starts listening to the pointer, the wheel and changes of size.
   * @param {SVGSVGElement} canvas
   * @param {SVGSVGElement} minimap
   */
  attach(canvas, minimap) {
    this.canvas = canvas;
    canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    canvas.onpointerdown = (event) => this.#startDrag(canvas, event);
    canvas.onpointerup = () => {
      canvas.onpointermove = null;
    };
    minimap.onpointerdown = (event) => this.#onMinimapPointer(minimap, event);
    minimap.onpointermove = minimap.onpointerdown;
    new ResizeObserver(() => this.#onResize()).observe(canvas);
  }

  /**
   * Shifts the drawing. Only attributes change, so this is smooth for a graph of any size.
   * @param {number} x
   * @param {number} y
   */
  moveTo(x, y) {
    this.x = x;
    this.y = y;
    this.refit = null;
    this.canvas?.firstElementChild?.setAttribute("transform", this.transform);

    const minimapFrame = document.querySelector(".minimap .frame");
    for (const [name, value] of Object.entries(this.visibleArea)) {
      minimapFrame?.setAttribute(name, String(value));
    }
  }

  /**
   * @param {number} factor
   * @param {Point} anchor The point of the canvas that stays still. The default is its centre.
   */
  zoomBy(factor, anchor = [this.bounds.width / 2, this.bounds.height / 2]) {
    const [anchorX, anchorY] = anchor;
    const previousZoom = this.zoom;
    this.zoom = clamp(previousZoom * factor, MIN_ZOOM, MAX_ZOOM);
    this.moveTo(
      anchorX - ((anchorX - this.x) * this.zoom) / previousZoom,
      anchorY - ((anchorY - this.y) * this.zoom) / previousZoom,
    );
  }

  /**
   * Shows the whole drawing. If it does not fit at `minZoom`, this shows its top left corner.
   * @param {{ width: number, height: number }} layout
   * @param {number} minZoom
   */
  fit({ width, height }, minZoom = MIN_ZOOM) {
    const { bounds } = this;
    const zoomForWidth = (bounds.width - 2 * PADDING) / width;
    const zoomForHeight = (bounds.height - 2 * PADDING) / height;
    this.zoom = clamp(Math.min(zoomForWidth, zoomForHeight), minZoom, 1);

    const spareWidth = bounds.width - width * this.zoom;
    const spareHeight = bounds.height - height * this.zoom;
    this.moveTo(Math.max(PADDING, spareWidth / 2), Math.max(PADDING, spareHeight / 3));
    if (this.zoom > minZoom) {
      this.refit = () => this.fit({ width, height }, minZoom);
    }
  }

  /**
   * Pans as little as it takes to show a card.
   * @param {Card} card
   */
  reveal(card) {
    if (this.refit) {
      this.refit();
      return;
    }
    const { x, y, width, height } = this.visibleArea;
    const shiftX = shiftIntoView(card.x - x, x + width - card.x - CARD_WIDTH);
    const shiftY = shiftIntoView(card.y - y, y + height - card.y - card.height);
    this.moveTo(this.x + shiftX * this.zoom, this.y + shiftY * this.zoom);
  }

  /**
   * Pans on the arrow keys, and zooms on plus and minus.
   * @param {KeyboardEvent} event
   */
  onKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = PAN_KEYS[event.key];
    const factor = ZOOM_KEYS[event.key];
    if (step) {
      event.preventDefault();
      this.moveTo(this.x + step[0], this.y + step[1]);
    } else if (factor) {
      event.preventDefault();
      this.zoomBy(factor);
    }
  }

  /** @param {Layout} layout */
  drawMinimap({ cards, width, height }) {
    const rectangles = cards.map((card) => {
      const shape = { x: card.x, y: card.y, width: CARD_WIDTH, height: card.height, rx: 12 };
      return svg("rect", { class: worstMember(card).health, ...shape });
    });
    return svg(
      "svg",
      { class: "minimap", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Minimap" },
      svg("g", {}, rectangles),
      svg("rect", { class: "frame", ...this.visibleArea }),
    );
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    event.preventDefault();
    const gain = event.ctrlKey ? PINCH_GAIN : 1;
    const delta = clamp(event.deltaY * gain, -MAX_WHEEL_DELTA, MAX_WHEEL_DELTA);
    const factor = Math.exp(-delta / WHEEL_ZOOM_DISTANCE);
    const { bounds } = this;
    this.zoomBy(factor, [event.clientX - bounds.x, event.clientY - bounds.y]);
  }

  /**
   * @param {SVGSVGElement} canvas
   * @param {PointerEvent} press
   */
  #startDrag(canvas, press) {
    const start = { x: this.x, y: this.y };
    this.wasDragged = false;
    canvas.onpointermove = (move) => {
      const dx = move.clientX - press.clientX;
      const dy = move.clientY - press.clientY;
      const isDrag = this.wasDragged || Math.hypot(dx, dy) >= DRAG_THRESHOLD;
      if (!move.buttons || !isDrag) return;

      this.wasDragged = true;
      canvas.setPointerCapture(press.pointerId);
      this.moveTo(start.x + dx, start.y + dy);
    };
  }

  /**
   * Centres the view on the point of the minimap that is pressed.
   * @param {SVGSVGElement} minimap
   * @param {PointerEvent} event
   */
  #onMinimapPointer(minimap, event) {
    if (!event.buttons) return;
    const screenToDrawing = minimap.getScreenCTM()?.inverse();
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(screenToDrawing);
    const { width, height } = this.bounds;
    this.moveTo(width / 2 - point.x * this.zoom, height / 2 - point.y * this.zoom);
  }

  #onResize() {
    if (this.refit) {
      this.refit();
    } else {
      // The position stays, but the minimap's frame must take the new size.
      this.moveTo(this.x, this.y);
    }
  }
}

/**
 * Returns how far a card must move along one axis to be visible with some padding.
 * @param {number} spaceBefore The distance from the start of the visible area to the card.
 * @param {number} spaceAfter The distance from the card to the end of the visible area.
 */
function shiftIntoView(spaceBefore, spaceAfter) {
  if (spaceBefore < PADDING) return PADDING - spaceBefore;
  return Math.min(0, spaceAfter - PADDING);
}

/**
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
function clamp(value, min, max) {
  return Math.max(min, Math.min(max, value));
}
