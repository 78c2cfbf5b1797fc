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

export const fill = (id, ...children) => patch(byId(id), build(new DocumentFragment(), {}, children));

// Touch only what has changed, so that little is painted again, and selections and tooltips stay.
function patch(parent, wanted) {
  const [olds, news] = [[...parent.childNodes], [...wanted.childNodes]];
  for (const old of olds.slice(news.length)) old.remove();
  news.forEach((node, index) => {
    const old = olds[index];
    if (!old) return parent.append(node);
    if (old.isEqualNode(node)) return;
    const names = node.getAttributeNames?.();
    if (!names || old.nodeName !== node.nodeName || `${old.getAttributeNames()}` !== `${names}`) {
      return old.replaceWith(node);
    }
    for (const name of names) {
      if (old.getAttribute(name) !== node.getAttribute(name)) old.setAttribute(name, node.getAttribute(name));
    }
    patch(old, node);
  });
}

export function badge(id, tone, text) {
  byId(id).className = `badge ${tone}`;
  fill(id, text);
}
