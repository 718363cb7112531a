import { defineConfig } from "vite";

export default defineConfig({
  // A proxy may serve the dashboard under any path.
  base: "./",
  build: {
    license: { fileName: "assets/licenses.md" },
    chunkSizeWarningLimit: 700,
    // Libraries say "use client" for server rendering, which is not done here.
    rolldownOptions: {
      onLog: (level, log, tell) => log.code === "MODULE_LEVEL_DIRECTIVE" || tell(level, log),
    },
  },
});
