import { Store } from "./store.js";

const key = "stoker.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");

/** "light" or "dark". */
export const theme = new Store();

function apply() {
  const chosen = localStorage.getItem(key) ?? systemTheme();
  document.documentElement.style.colorScheme = chosen;
  theme.set(chosen);
}

/** Switching back to the system's theme follows the system again. */
export function switchTheme() {
  if (theme.value === systemTheme()) localStorage.setItem(key, systemIsDark.matches ? "light" : "dark");
  else localStorage.removeItem(key);
  apply();
}

/** Turns a colour of the style sheets into one that a canvas takes. */
export function resolveColour(colour) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = colour;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

systemIsDark.addEventListener("change", apply);
apply();
