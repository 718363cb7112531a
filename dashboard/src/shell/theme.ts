import { create } from "zustand";
import { persist } from "zustand/middleware";

type Theme = "light" | "dark";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = (): Theme => (prefersDark.matches ? "dark" : "light");

interface Themes {
  system: Theme;
  chosen?: Theme;
}

const useThemes = create<Themes>()(
  persist((): Themes => ({ system: systemTheme() }), {
    name: "sre-theme",
    partialize: ({ chosen }) => ({ chosen }),
  }),
);

export function useTheme(): Theme {
  return useThemes(({ system, chosen }) => chosen ?? system);
}

/** Switching back to the system's theme follows the system again. */
export function switchTheme(): void {
  useThemes.setState(({ system, chosen }) => {
    const next = (chosen ?? system) === "dark" ? "light" : "dark";
    return { chosen: next === system ? undefined : next };
  });
}

export function applyTheme(): void {
  const apply = (): void => {
    const { system, chosen } = useThemes.getState();
    document.documentElement.dataset.theme = chosen ?? system;
  };
  apply();
  useThemes.subscribe(apply);
  prefersDark.addEventListener("change", () => useThemes.setState({ system: systemTheme() }));
}
