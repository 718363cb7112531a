import createClient from "openapi-fetch";

import type { paths } from "./schema";
import { BASE_PATH, useSession } from "./session";

/** The daemon answered, and said no. */
export class Refused extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function isRefusal(error: unknown, status: number): boolean {
  return error instanceof Refused && error.status === status;
}

export const api = createClient<paths>({ baseUrl: location.origin + BASE_PATH });

api.use({
  onRequest({ request }) {
    const { token } = useSession.getState();
    if (token && !request.headers.has("Authorization"))
      request.headers.set("Authorization", `Bearer ${token}`);
  },
});

/** The body of a good reply. Throws `Refused` for any other. */
export async function bodyOf<T>(
  call: Promise<{ data?: T; error?: unknown; response: Response }>,
): Promise<T> {
  const { data, error, response } = await call;
  if (response.ok) return data as T;
  const reason = typeof error === "object" && error && "error" in error ? String(error.error) : null;
  // A proxy in between answers in its own way.
  throw new Refused(response.status, reason ?? `HTTP ${response.status} ${response.statusText}`);
}

/** Reads may need no token, so this asks for an empty silence. The daemon checks the token before it refuses that. */
export async function isAccepted(token: string): Promise<boolean> {
  const headers = { Authorization: `Bearer ${token}` };
  try {
    await bodyOf(api.POST("/silences", { body: { seconds: 0 }, headers }));
  } catch (error) {
    if (isRefusal(error, 401)) return false;
    // Any other failure, such as a proxy's 502, says nothing of the token.
    if (!isRefusal(error, 400)) throw error;
  }
  return true;
}
