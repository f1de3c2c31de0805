// Starts Swagger UI, and fetches the document again once a key is given, since its examples then hold real ids.

/** @typedef {{ bearer?: { value: string } }} Keys */
/** @typedef {{ specActions: { updateSpec: (text: string) => void } }} System */

/**
 * @param {(keys: Keys) => unknown} authorize
 * @param {System} system
 * @returns {(keys: Keys) => unknown}
 */
function withRealIds(authorize, system) {
  return (keys) => {
    void fetch("/openapi.json", { headers: { authorization: `Bearer ${keys.bearer?.value}` } })
      .then((answer) => answer.text())
      .then(system.specActions.updateSpec);
    return authorize(keys);
  };
}

document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);
/** @type {(options: object) => unknown} */
const start = Reflect.get(globalThis, "SwaggerUIBundle");
start({
  url: "/openapi.json",
  dom_id: "#viewer",
  deepLinking: true,
  // Its validator is on another host.
  validatorUrl: null,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize: withRealIds } } } })],
});
