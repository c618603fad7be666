// Preact puts every value into the page as text, and the content security policy forbids any other way.
import { h } from "../third_party/preact/preact.js";
import htm from "../third_party/htm/htm.js";

export const html = htm.bind(h);
export { createContext, render } from "../third_party/preact/preact.js";
export { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../third_party/preact/hooks.js";
