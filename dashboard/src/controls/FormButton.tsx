import { type ReactNode, useRef, useState } from "react";

import { useRequest } from "../api/request";
import { Dialog } from "../ui/Dialog";
import { Problem } from "../ui/feedback";

interface FormButtonProps {
  label: string;
  title: string;
  /** Mounted anew at each opening, so that no abandoned choice comes back. */
  children: (close: () => void) => ReactNode;
}

export function FormButton({ label, title, children }: FormButtonProps): ReactNode {
  const [open, setOpen] = useState(false);
  const close = (): void => setOpen(false);
  return (
    <>
      <button onClick={() => setOpen(true)}>{label}</button>
      {open && (
        <Dialog title={title} onClose={close}>
          {children(close)}
        </Dialog>
      )}
    </>
  );
}

interface FormProps {
  submitLabel: string;
  ready?: boolean;
  send: () => Promise<unknown>;
  onDone: () => void;
  children: ReactNode;
}

/** Is sent once, and keeps what was typed until the daemon accepts it. */
export function Form({ submitLabel, ready = true, send, onDone, children }: FormProps): ReactNode {
  const sending = useRequest(send);
  // A second click can come before the button is drawn as disabled.
  const sent = useRef(false);
  return (
    <form
      className="stack"
      onChange={() => {
        if (sending.isError) sending.reset();
      }}
      onSubmit={(event) => {
        event.preventDefault();
        if (sent.current) return;
        sent.current = true;
        sending.mutate(undefined, { onSuccess: onDone, onError: () => (sent.current = false) });
      }}
    >
      {children}
      <Problem error={sending.error} />
      <button className="primary" disabled={!ready || sending.isPending}>
        {submitLabel}
      </button>
    </form>
  );
}
