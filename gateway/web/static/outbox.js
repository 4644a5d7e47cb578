// Messages stay in the browser's storage until the gateway has them, so a reload loses none.

import { api, newId, toast } from "./dom.js";

const PREFIX = "unsent:";
let isSending = false;
export const changes = new EventTarget();

export function unsent() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  return keys.map((key) => JSON.parse(localStorage[key])).sort((one, other) => one.at - other.at);
}

export function send(chat, message) {
  const id = newId();
  localStorage[PREFIX + id] = JSON.stringify({ chat, at: performance.timeOrigin + performance.now(), id, ...message });
  changes.dispatchEvent(new Event("change"));
  flush();
}

async function flush() {
  if (isSending) return;
  isSending = true;
  for (let next; (next = unsent()[0]); ) {
    try {
      await api(`/api/chats/${next.chat}/messages`, "POST", next);
    } catch (error) {
      if (error.status >= 500 || error.status === 401) {
        await new Promise((resolve) => setTimeout(resolve, 1000));
        continue;
      }
      toast(`Not sent: ${error.message}`);
      changes.dispatchEvent(new CustomEvent("refused", { detail: next }));
    }
    localStorage.removeItem(PREFIX + next.id);
    changes.dispatchEvent(new Event("change"));
  }
  isSending = false;
}

flush();
