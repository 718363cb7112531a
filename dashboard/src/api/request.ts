import { useMutation, type UseMutationResult } from "@tanstack/react-query";
import { useEffect, useEffectEvent } from "react";

import { useLive } from "./live";
import { useSession } from "./session";

/** A write. Its error goes once the token, the connection or what it was `about` has changed. */
export function useRequest<Data, Input = void>(
  send: (input: Input) => Promise<Data>,
  about = "",
): UseMutationResult<Data, Error, Input> {
  const request = useMutation({ mutationFn: send });
  const token = useSession((session) => session.token);
  const live = useLive(({ connection }) => connection === "live");
  const forgetError = useEffectEvent(() => {
    if (request.isError && live) request.reset();
  });
  useEffect(() => forgetError(), [token, live, about]);
  return request;
}
