// Changes a page into its newer version in place, so that focus, selection and scrolling survive.

const keyOf = (node) => node.dataset?.key ?? (node.id || null);

/** With `steady`, the rows of a table change but do not move: somebody is aiming at one. */
export function morph(old, fresh, steady) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return morphText(old, fresh.data);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const still = steady && "steady" in old.dataset;
  const children = pairUp(old, fresh).map(([before, after]) => {
    if (before) morph(before, after, steady);
    return before ?? after;
  });
  if (!still) arrange(old, children);
}

function morphText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

/** Each new child with the old one that it stands for: by key, or else the next of its kind. */
function pairUp(old, fresh) {
  const kindOf = (node) => `${node.nodeName} ${keyOf(node)}`;
  const unused = new Map();
  for (const child of old.childNodes) {
    if (!unused.has(kindOf(child))) unused.set(kindOf(child), []);
    unused.get(kindOf(child)).push(child);
  }
  return [...fresh.childNodes].map((child) => [unused.get(kindOf(child))?.shift(), child]);
}

/** A node that is moved loses its focus, so the others are moved around the one that has it. */
function arrange(parent, children) {
  const kept = new Set(children);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}
