// Changes a page into its newer version in place, so that focus, selection and scrolling survive.

const keyOf = (node) => node.dataset?.key ?? (node.id || null);

/**
 * With `steady`, the rows of a table change but do not move: somebody is aiming at one.
 * Returns whether that kept any from moving.
 */
export function morph(old, fresh, steady) {
  if (old.isEqualNode(fresh) || isTheVisitors(old)) return false;
  if (old.nodeType !== Node.ELEMENT_NODE) return morphText(old, fresh.data);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  let held = false;
  const children = pairUp(old, fresh).map(([before, after]) => {
    if (before && morph(before, after, steady)) held = true;
    return before ?? after;
  });
  if (steady && "steady" in old.dataset) return holdStill(old, children) || held;
  arrange(old, children);
  return held;
}

/** What they have opened or typed into. */
const isTheVisitors = (node) => node.dataset && "own" in node.dataset;

function morphText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
  return false;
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

/** A row that has left the list is no longer updated, and must not pass for current. */
function holdStill(parent, children) {
  const [rows, wanted] = [[...parent.children], children.filter((child) => child.nodeType === Node.ELEMENT_NODE)];
  for (const row of rows) row.toggleAttribute("data-left", !wanted.includes(row));
  return rows.length !== wanted.length || rows.some((row, place) => row !== wanted[place]);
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
