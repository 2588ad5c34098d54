// What all the scripts share.

const PATIENCE_MS = 15000;

export const root = document.body.dataset.root;
export const byId = (id) => document.getElementById(id);
export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** The header tells the node not to have the browser prompt for a login. */
export function ask(path, { headers, signal, ...options } = {}) {
  // Made from the origin, because fetch refuses an address that has a login in it.
  return fetch(location.origin + path, {
    ...options,
    headers: { ...headers, "X-Requested-With": "Cronce" },
    signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(signal ? [signal] : [])]),
  });
}

export function loginLink() {
  const next = encodeURIComponent(location.pathname + location.search);
  return element("a", { href: `${root}/login?next=${next}`, textContent: "Log in again" });
}
