// Keeps the part of a page with the id "live" up to date, and drops the second half of a double click.
// Everything else works without this script.

/** @type {number} */
const PAUSE_MILLISECONDS = 2000;
/** @type {number} */
const DOUBLE_CLICK_MILLISECONDS = 600;
/** @type {number} */
const DOUBLE_CLICK_PIXELS = 6;

/**
 * @param {HTMLElement} live
 * @returns {boolean}
 */
function hasSelectedText(live) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(live, true);
}

/**
 * The next page may come between two clicks, with another button in the place of the first.
 * @param {MouseEvent} click
 * @returns {void}
 */
function dropSecondClick(click) {
  const isByKeyboard = click.detail === 0;
  if (isByKeyboard || !(click.target instanceof Element) || !click.target.closest("form[method=post] button")) return;
  const [time = 0, x = 0, y = 0] = (sessionStorage.getItem("click") ?? "").split(" ").map(Number);
  const isNear = Math.hypot(click.clientX - x, click.clientY - y) < DOUBLE_CLICK_PIXELS;
  if (isNear && Date.now() - time < DOUBLE_CLICK_MILLISECONDS) click.preventDefault();
  sessionStorage.setItem("click", `${Date.now()} ${click.clientX} ${click.clientY}`);
}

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
  const isInUse = live.matches(":active") || hasSelectedText(live);
  if (isInUse || fresh.isEqualNode(live)) return;
  const focused = document.activeElement?.id;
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

const [region, stale, paused] = ["live", "stale", "paused"].map((id) => document.getElementById(id));
if (region && stale && paused) {
  void follow(region, stale);
  document.addEventListener("selectionchange", () => (paused.hidden = !hasSelectedText(region)));
}
document.addEventListener("click", dropSecondClick);
