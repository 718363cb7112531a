import { type ReactNode, useState } from "react";
import { create } from "zustand";

import { isToken, setToken } from "../api/session";
import { Dialog } from "../ui/Dialog";

const useSignIn = create(() => ({ open: false }));

export function openSignIn(): void {
  useSignIn.setState({ open: true });
}

function closeSignIn(): void {
  useSignIn.setState({ open: false });
}

export function SignInDialog(): ReactNode {
  return (
    useSignIn((signIn) => signIn.open) && (
      <Dialog title="Sign in" onClose={closeSignIn}>
        <SignInForm />
      </Dialog>
    )
  );
}

export function SignInForm(): ReactNode {
  const [text, setText] = useState("");
  const token = text.trim();
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        setToken(token);
        closeSignIn();
      }}
    >
      <label className="field">
        Token
        <input
          type="password"
          autoComplete="off"
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
      </label>
      <p className="muted">
        {token && !isToken(token)
          ? "That holds a character that no token has. Copy it again."
          : "It is the daemon's SRE_TOKEN, or else the file named token in its data_dir. This browser keeps it until you sign out."}
      </p>
      <button className="primary" disabled={!isToken(token)}>
        Use this token
      </button>
    </form>
  );
}
