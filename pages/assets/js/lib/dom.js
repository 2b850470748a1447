// Builds elements and updates them in place. A string is only ever a text node or an attribute.

const SVG = "http://www.w3.org/2000/svg";

/** An HTML element, such as `h("a.button", {href}, "Download")`. Properties are optional. */
export const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);

export const svg = (selector, ...rest) =>
  build((tag) => document.createElementNS(SVG, tag), selector, rest);

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  element.handlers = [];
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) {
      element[name] = value;
      element.handlers.push(name);
    } else if (name === "style") {
      Object.assign(element.style, value);
    } else if (name === "key") {
      element.key = value;
    } else if (isShown(value)) {
      element.setAttribute(name, value);
    }
  }
  nodes(rest).forEach((node) => element.append(node));
  return element;
}

const isShown = (value) => value !== null && value !== undefined && value !== false;

const nodes = (children) =>
  [children]
    .flat(Infinity)
    .filter((child) => isShown(child) && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));

/**
 * Makes `parent` hold `children`, reusing the nodes that it has, so that focus, selection and
 * scrolling survive. A node stands for the next old one that has its tag and its `key`.
 */
export function patch(parent, children) {
  const kind = (node) => `${node.nodeName} ${node.key ?? ""}`;
  const spare = Map.groupBy([...parent.childNodes].reverse(), kind);
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(kind(fresh))?.pop();
    return old ? update(old, fresh) : fresh;
  });
  spare.forEach((unused) => unused.forEach((node) => node.remove()));
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy refuses the attribute, but not the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of [...old.handlers, ...fresh.handlers]) old[name] = fresh[name];
  old.handlers = fresh.handlers;
  patch(old, [...fresh.childNodes]);
  return old;
}
