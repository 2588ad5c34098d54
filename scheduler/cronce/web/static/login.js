// Skips the form if the browser has a login that it did not send: a cookie, after a link on
// another site, or a Basic login, which it gives only when challenged.

const { root, next } = document.currentScript.dataset;

function isLetIn() {
  // Anybody else would get the browser's own prompt from a challenge.
  const { username, password } = new URL(document.URL);
  const mayHaveBasic = navigator.webdriver || username || password;
  // Not fetch, which refuses an address with a login in it. It blocks, so that the form does not
  // flash by, and a program that waits for the page to load gets the page that it asked for.
  const probe = new XMLHttpRequest();
  probe.open("GET", `${root}/login?basic`, false);
  if (!mayHaveBasic) probe.setRequestHeader("X-Requested-With", "Cronce");
  try {
    probe.send();
  } catch {
    return false;
  }
  return probe.status === 204;
}

// From the origin, because with a login in the address the browser would wait for a challenge again.
if (next && isLetIn()) location.replace(location.origin + next + location.hash);

// The server never sees the fragment, but a redirect keeps it.
document.addEventListener("submit", ({ target }) => (target.action = `${root}/login${location.hash}`));
