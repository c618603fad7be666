import { html, useEffect } from "../lib/ui.js";
import { useClassColour } from "../lib/cluster.js";
import { number, word } from "../lib/format.js";

/** A view's heading, which also names the browser's tab. */
export function Heading({ title, detail, badge, children }) {
  useEffect(() => {
    document.title = `${title} · Stoker`;
  }, [title]);
  return html`
    <div class="heading">
      <div>
        <h1><span class="clip">${title}</span> ${badge}</h1>
        <p class="muted">${detail}</p>
      </div>
      <div class="row">${children}</div>
    </div>
  `;
}

export function Card({ title, detail, tools, children }) {
  return html`
    <section class="card" aria-label=${title}>
      ${title &&
      html`<header>
        <h2>${title} <span class="muted">${detail}</span></h2>
        <div class="row">${tools}</div>
      </header>`}
      ${children}
    </section>
  `;
}

/** Says why there is nothing to show, and what to type to change that. */
export function Empty({ title, command, children }) {
  return html`
    <div class="empty">
      <strong>${title}</strong>
      <p class="muted">${children}</p>
      ${command && html`<code class="command">${command}</code>`}
    </div>
  `;
}

/** Stands in for a live value that has no data. */
export function Loading({ error }) {
  if (error) return html`<div role="alert"><${Empty} title="This cannot be shown">${error.message}<//></div>`;
  return html`<div class="empty loading muted">Loading…</div>`;
}

/** Shows a state of the API, such as "STATE_RUNNING". */
export function Badge({ state }) {
  return html`<span class="badge ${word(state)}">${word(state)}</span>`;
}

export function Swatch({ colour }) {
  return html`<span class="swatch" style=${{ background: colour }}></span>`;
}

export function ClassName({ name }) {
  return html`<span class="nowrap"><${Swatch} colour=${useClassColour()(name)} />${name}</span>`;
}

/** A bar of `parts`, each `[value, colour]`. It repeats figures that stand beside it, so readers skip it. */
export function Meter({ parts, total }) {
  const shown = parts.filter(([value]) => number(value) > 0);
  return html`
    <div class="meter" aria-hidden="true">
      ${shown.map(([value, background]) => html`<span style=${{ width: `${(100 * value) / Math.max(number(total), 1)}%`, background }}></span>`)}
    </div>
  `;
}

/** A figure, what it is out of, and its bar. */
export function Gauge({ figure, of, parts, total }) {
  return html`
    <div class="gauge">
      <span>${figure} <span class="muted">${of}</span></span>
      ${parts && html`<${Meter} parts=${parts} total=${total} />`}
    </div>
  `;
}

/** A row of buttons of which one is on. `options` is a list of `[value, label]`. */
export function Choice({ label, options, value, onChange }) {
  return html`
    <div class="choice" role="group" aria-label=${label}>
      ${options.map(([option, text]) => html`<button type="button" aria-pressed=${option === value} onClick=${() => onChange(option)}>${text}</button>`)}
    </div>
  `;
}

/** Each column has a `title`, a `cell(row)` and perhaps a `kind`: "number", "actions", "optional" on a phone, or "spare" on a tablet. */
export function Table({ columns, rows, rowKey }) {
  return html`
    <div class="table">
      <table>
        <thead>
          <tr>
            ${columns.map(({ title, kind }) => html`<th scope="col" class=${kind}><span>${title}</span></th>`)}
          </tr>
        </thead>
        <tbody>
          ${rows.map((row) => html`<tr key=${rowKey(row)}>${columns.map(({ cell, kind }) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`)}
        </tbody>
      </table>
    </div>
  `;
}

export function Pager({ page, nextPage, first, next, onChange }) {
  if (!page && !nextPage) return null;
  return html`
    <footer class="row">
      <button disabled=${!page} onClick=${() => onChange("")}>${first}</button>
      <button disabled=${!nextPage} onClick=${() => onChange(nextPage)}>${next}</button>
    </footer>
  `;
}

/** `facts` is a list of `[name, value]`. Those with no value are left out. */
export function Facts({ facts }) {
  const known = facts.filter(([, value]) => value);
  return html`<dl class="facts">${known.map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;
}
