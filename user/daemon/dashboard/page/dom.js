// Building elements, and bringing the page up to date in place, which keeps focus, selection and scrolling.
// A text only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

const SHAPES = new Set(['svg', 'rect', 'line', 'path', 'title']);

/**
 * @param {string} selector  a tag and its classes: 'div.card.wide'
 * @param {Attributes} [attributes]  `data-key` tells an element from its siblings across updates
 * @param {...(Child | Child[])} children
 * @returns {Element}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = SHAPES.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute('class', classes.join(' '));
  for (const [name, value] of Object.entries(attributes))
    if (isPresent(value)) element.setAttribute(name, value === true ? '' : String(value));
  for (const child of children.flat())
    if (isPresent(child)) element.append(child instanceof Node ? child : String(child));
  return element;
}

/** @param {unknown} value */
const isPresent = (value) => value !== false && value !== null && value !== undefined;

/** @param {Element} element @param {Element} model */
function copyAttributes(element, model) {
  for (const name of element.getAttributeNames())
    if (!model.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of model.attributes)
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
}

/** Names each child by its key, or else by its place among its like. @param {Node} parent */
function byIdentity(parent) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(
    [...parent.childNodes].map((node) => {
      const kind = `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${seen.get(kind)} ${kind}`, node];
    }),
  );
}

/** Gives `parent` the children of `model`, which is used up. @param {Element} parent @param {Element} model */
export function update(parent, model) {
  const present = byIdentity(parent);
  const wanted = byIdentity(model);
  for (const [identity, node] of present) if (!wanted.has(identity)) node.remove();

  let next = parent.firstChild;
  for (const [identity, fresh] of wanted) {
    const node = present.get(identity) ?? fresh;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (node === fresh) continue;
    if (node instanceof Element && fresh instanceof Element) {
      copyAttributes(node, fresh);
      update(node, fresh);
    } else if (node.nodeValue !== fresh.nodeValue) {
      node.nodeValue = fresh.nodeValue;
    }
  }
}
