import { call, callAs } from "./api.js";
import { dropToken, keepToken, randomText, session } from "./token.js";

export { session };

/** Spends the link in the address bar, if there is one. */
export async function signInByLink() {
  const link = new URLSearchParams(location.hash.slice(1)).get("sign-in");
  if (link === null) return;
  location.replace("#/overview");
  const former = session.value.token;
  session.set({ pending: true });
  try {
    keepToken(await spend(link));
    if (former) callAs(former, "DashboardService/SignOut", {}).catch(() => {}); // it may have ended already
  } catch {
    session.set({ token: former, ending: "link refused" });
  }
}

async function spend(link) {
  if (!/^\w+$/.test(link)) throw new Error("no token has such characters");
  const token = `stoker_${randomText()}`;
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(token)));
  try {
    await callAs(link, "DashboardService/SignIn", { tokenSha256: btoa(String.fromCharCode(...digest)) });
  } catch {
    // If a reply was lost, it was this page that spent the link, and then the new token works.
    await callAs(token, "ClusterService/GetStatus", {});
  }
  return token;
}

export async function signOut() {
  await call("DashboardService/SignOut", {}, AbortSignal.timeout(10_000)).finally(() => dropToken("signed out"));
}
