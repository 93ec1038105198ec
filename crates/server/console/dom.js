// Builds elements, and brings the page up to date with them. Text only ever becomes a text node.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onfocus"]);

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === null || child === undefined || child === false || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    // A handler that returned false would cancel its event.
    if (typeof value === "function") Reflect.set(element, name, (/** @type {Event} */ event) => void value(event));
    else if (value !== false && value !== null && value !== undefined)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {...Child} children */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {...Child} children */
export const s = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Changes only what differs, so that focus, typing and scrolling survive. An element with another `data-key` is replaced.
 * @param {Element} parent @param {Child} children
 */
export function patch(parent, children) {
  const [before, after] = [[...parent.childNodes], nodes(children)];
  before.slice(after.length).forEach((old) => old.remove());
  after.forEach((next, place) => {
    const old = before[place];
    if (!old) parent.append(next);
    else if (
      old instanceof Element &&
      next instanceof Element &&
      old.tagName === next.tagName &&
      old.getAttribute("data-key") === next.getAttribute("data-key")
    )
      update(old, next);
    else if (!old.isEqualNode(next)) old.replaceWith(next);
  });
}

/** @param {Element} old @param {Element} next */
function update(old, next) {
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(next, name));
  patch(old, [...next.childNodes]);
}

/** @param {Blob} content @param {string} name */
export function save(content, name) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {(fields: Record<string, string>) => unknown} take @returns {(event: SubmitEvent) => void} */
export const submitted = (take) => (event) => {
  event.preventDefault();
  const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
  take(Object.fromEntries([...fields].map(([name, value]) => [name, String(value).trim()])));
};
