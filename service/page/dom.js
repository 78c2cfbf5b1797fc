// Builds elements. Strings only ever become text nodes, so nothing that a sender says can become markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === "");

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Leave an element alone if nothing has changed, so that its text can be selected and nothing is painted.
export function fill(id, ...children) {
  const element = byId(id);
  const wanted = build(element.cloneNode(), {}, children);
  if (!wanted.isEqualNode(element)) element.replaceChildren(...wanted.childNodes);
}

export function badge(id, tone, text) {
  byId(id).className = `badge ${tone}`;
  fill(id, text);
}

// The service's advice marks commands with backquotes.
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
