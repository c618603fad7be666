import { html } from "../lib/ui.js";
import { Brand } from "../parts/header.js";

const titles = {
  "link refused": "That link has been used, or has expired",
  "session ended": "Your session has ended",
  "signed out": "You are signed out",
};

export function SignedOut({ ending }) {
  return html`
    <main class="gate">
      <div class="card empty">
        <${Brand} />
        <h1>${titles[ending] ?? "Sign in from a terminal"}</h1>
        <p class="muted">Type this where you use Stoker, and open the link that it prints.</p>
        <code class="command">stoker dashboard</code>
      </div>
    </main>
  `;
}
