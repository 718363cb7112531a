import { create } from "zustand";
import { persist } from "zustand/middleware";

/** Where the daemon is served: "/", or a proxy's path such as "/sre/". */
export const BASE_PATH = new URL(".", location.href).pathname;

/** Kept in local storage, so that an incident's link from a chat opens signed in. */
export const useSession = create<{ token: string | null }>()(
  persist(() => ({ token: null as string | null }), {
    // Daemons behind one proxy share an origin, and must not get each other's tokens.
    name: `sre-session:${BASE_PATH}`,
  }),
);

export function setToken(token: string | null): void {
  useSession.setState({ token });
}

export const useSignIn = create(() => ({ open: false }));

export function openSignIn(): void {
  useSignIn.setState({ open: true });
}

export function closeSignIn(): void {
  useSignIn.setState({ open: false });
}

/** Whether a header can carry it. */
export function isToken(text: string): boolean {
  return /^[ -~]+$/.test(text);
}

const LINK_PREFIX = "#token=";

/** Signs in from `/#token=…`. A browser sends no fragment to a server, so no log can hold it. */
export function takeTokenFromLinks(): void {
  const take = (): void => {
    if (!location.hash.startsWith(LINK_PREFIX)) return;
    // A base64 token's plus signs are no spaces.
    const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
    history.replaceState(null, "", `${location.pathname}#/`);
    if (token && isToken(token)) setToken(token);
  };
  take();
  addEventListener("popstate", take);
  // Signing in or out in one tab holds for the others.
  addEventListener("storage", () => void useSession.persist.rehydrate());
}
