// Builds elements, and patches the document to match them.
//
// A string only ever becomes a text node, so the users' data is never read as markup.

/** @typedef {string | number | boolean | null | undefined} AttributeValue */
/** @typedef {Record<string, AttributeValue | ((event: any) => unknown)>} Attributes */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** The event handlers that `patch` keeps up to date. */
const EVENT_HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onfocus"];

/** How long the browser has to start a download before its content is released. */
const DOWNLOAD_LIFETIME_MS = 60_000;

/**
 * Creates an HTML element, as in `h("a", { href }, "Jobs")`.
 *
 * An attribute or child that is `false`, `null` or `undefined` is left out, so either can be
 * written as `condition && value`. An attribute that is a function becomes an event handler.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  populate(element, attributes, children);
  return element;
}

/**
 * Creates an SVG element. It takes the same arguments as `h`.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  populate(element, attributes, children);
  return element;
}

/**
 * @param {Element} element
 * @param {Attributes} attributes
 * @param {Child} children
 */
function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      // The result is dropped, since a handler that returned false would cancel its event.
      Reflect.set(element, name, (/** @type {Event} */ event) => void value(event));
    } else if (!isAbsent(value)) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  for (const node of toNodes(children)) {
    element.append(node);
  }
}

/** @param {unknown} value */
function isAbsent(value) {
  return value === false || value === null || value === undefined;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (isAbsent(child) || child === "") return [];
  if (child instanceof Node) return [child];
  return [document.createTextNode(String(child))];
}

/**
 * Makes the children of `parent` match `children`.
 *
 * Only what differs is changed, so that focus, typing and scrolling survive. Children are matched
 * by position. An element whose tag or `data-key` differs is replaced rather than updated.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  const oldNodes = [...parent.childNodes];
  const newNodes = toNodes(children);
  for (const surplus of oldNodes.slice(newNodes.length)) {
    surplus.remove();
  }

  for (const [index, newNode] of newNodes.entries()) {
    const oldNode = oldNodes[index];
    if (!oldNode) {
      parent.append(newNode);
    } else if (oldNode instanceof Element && isUpdateOf(newNode, oldNode)) {
      updateElement(oldNode, newNode);
    } else if (!oldNode.isEqualNode(newNode)) {
      oldNode.replaceWith(newNode);
    }
  }
}

/**
 * @param {Node} newNode
 * @param {Element} oldElement
 * @returns {newNode is Element}
 */
function isUpdateOf(newNode, oldElement) {
  return (
    newNode instanceof Element &&
    newNode.tagName === oldElement.tagName &&
    newNode.getAttribute("data-key") === oldElement.getAttribute("data-key")
  );
}

/**
 * Gives `target` the attributes, event handlers and children of `source`.
 * @param {Element} target
 * @param {Element} source
 */
function updateElement(target, source) {
  for (const name of target.getAttributeNames()) {
    if (!source.hasAttribute(name)) target.removeAttribute(name);
  }
  for (const { name, value } of source.attributes) {
    if (target.getAttribute(name) !== value) target.setAttribute(name, value);
  }
  for (const name of EVENT_HANDLERS) {
    Reflect.set(target, name, Reflect.get(source, name));
  }
  patch(target, [...source.childNodes]);
}

/**
 * Has the browser download `content` as a file.
 * @param {Blob} content
 * @param {string} fileName
 */
export function saveFile(content, fileName) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_LIFETIME_MS);
}

/**
 * Creates a form's `onsubmit` handler, which passes the trimmed values to `onFields` by name.
 * @param {(fields: Record<string, string>) => unknown} onFields
 * @returns {(event: SubmitEvent) => void}
 */
export function formHandler(onFields) {
  return (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const fields = [...form].map(([name, value]) => [name, String(value).trim()]);
    onFields(Object.fromEntries(fields));
  };
}
