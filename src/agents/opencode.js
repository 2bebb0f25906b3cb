// A plugin for opencode that marks each prompt. A subagent's task is no prompt.
import { spawnSync } from "node:child_process";

const [program, ...words] = HOOK;
const subagents = new Set();

export const Lensfs = async ({ directory }) => ({
  event: async ({ event }) => {
    const session = event.type === "session.created" && event.properties.info;
    if (session?.parentID) subagents.add(session.id);
  },
  "chat.message": async ({ sessionID }, { parts }) => {
    if (subagents.has(sessionID)) return;
    const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
    const input = JSON.stringify({ prompt: typed.map((part) => part.text).join(" ") });
    spawnSync(program, words, { input, cwd: directory, timeout: 10_000 });
  },
});
