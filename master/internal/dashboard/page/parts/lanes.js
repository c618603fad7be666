import { html } from "../lib/ui.js";
import { clock } from "../lib/format.js";

const marks = [0, 0.25, 0.5, 0.75, 1];
const minutesSuffice = 20 * 60_000;

/** Rows over one axis of time, in milliseconds. Each lane is `{key, label, content}`. */
export function Lanes({ from, to, lanes }) {
  return html`
    <div class="lanes">
      ${lanes.map(({ key, label, content }) => html`<div key=${key} class="lane"><span class="clip">${label}</span><div class="track">${content}</div></div>`)}
      <div class="axis" aria-hidden="true">${marks.map((mark) => html`<span><span>${clock(from + mark * (to - from), { exact: to - from < minutesSuffice })}</span></span>`)}</div>
    </div>
  `;
}
