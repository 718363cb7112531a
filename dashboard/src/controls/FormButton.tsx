import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";

import { Dialog } from "../ui/Dialog";
import { Problem } from "../ui/feedback";

interface FormButtonProps {
  label: string;
  title: string;
  submitLabel: string;
  send: () => Promise<unknown>;
  children: ReactNode;
}

/** A button that opens a form. The form stays open, with what was typed, until the daemon accepts it. */
export function FormButton({ label, title, submitLabel, send, children }: FormButtonProps): ReactNode {
  const [open, setOpen] = useState(false);
  const sending = useMutation({ mutationFn: send, onSuccess: () => setOpen(false) });
  return (
    <>
      <button
        onClick={() => {
          sending.reset();
          setOpen(true);
        }}
      >
        {label}
      </button>
      {open && (
        <Dialog title={title} onClose={() => setOpen(false)}>
          <form
            className="stack"
            onSubmit={(event) => {
              event.preventDefault();
              sending.mutate();
            }}
          >
            {children}
            <Problem error={sending.error} />
            <button className="primary" disabled={sending.isPending}>
              {submitLabel}
            </button>
          </form>
        </Dialog>
      )}
    </>
  );
}
