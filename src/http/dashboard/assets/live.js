// Keeps the part of a page with the id "live" up to date. Everything else works without this script.

/** @type {number} */
const PAUSE_MILLISECONDS = 2000;

/**
 * @param {HTMLElement} live
 * @returns {Promise<void>}
 */
async function refresh(live) {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(10_000) });
  // The session has ended.
  if (answer.redirected) return location.assign(answer.url);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("live");
  if (!fresh) throw new Error(`the page came with status ${answer.status}`);
  const isInUse = live.matches(":active") || !getSelection()?.isCollapsed;
  if (isInUse || fresh.isEqualNode(live)) return;
  const focused = document.activeElement?.id;
  live.className = fresh.className;
  live.replaceChildren(...fresh.childNodes);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} live
 * @param {HTMLElement} warning
 * @returns {Promise<void>}
 */
async function follow(live, warning) {
  await new Promise((resume) => setTimeout(resume, PAUSE_MILLISECONDS));
  if (!document.hidden) {
    warning.hidden = await refresh(live).then(() => true, () => false);
  }
  void follow(live, warning);
}

const [region, stale] = [document.getElementById("live"), document.getElementById("stale")];
if (region && stale) void follow(region, stale);
