// The connection to the gateway, to which this extension is a node.
import { commands, releaseAll, share, unshare } from "./tabs.js";

const PING_EVERY = 20_000; // Chrome stops a worker that has been silent for 30 seconds
const RETRY_AFTER = 3_000;
let socket = null;

const show = (status) => chrome.storage.session.set({ status });

async function connect() {
  const { gateway, token } = await chrome.storage.local.get(["gateway", "token"]);
  if (!gateway || socket) return;
  const own = (socket = new WebSocket(`${gateway.replace(/^http/, "ws")}/nodes/connect`));
  const say = (frame) => own.readyState === WebSocket.OPEN && own.send(JSON.stringify(frame));
  const pings = setInterval(() => say({ type: "ping" }), PING_EVERY);
  let refused = false;

  const handlers = {
    pairing: ({ code }) => show({ state: "pairing", code }),
    async welcome({ token }) {
      if (token) await chrome.storage.local.set({ token });
      await show({ state: "connected" });
    },
    async refused({ reason, message }) {
      refused = true;
      // Asking for a new code is up to the person.
      if (reason === "revoked" || !token) await forget();
      await show({ state: "problem", message });
    },
    async invoke({ id, command, arguments: given }) {
      try {
        if (!Object.hasOwn(commands, command)) throw new Error(`There is no ${command} here.`);
        say({ type: "result", id, value: await commands[command](given) });
      } catch (error) {
        say({ type: "error", id, message: error.message });
      }
    },
  };

  own.onopen = () => {
    const { platform } = navigator.userAgentData;
    const about = { name: `Browser on ${platform}`, platform: "browser" };
    say({ type: "hello", protocol: 1, ...about, commands: Object.keys(commands), token });
  };
  own.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    handlers[frame.type]?.(frame);
  };
  own.onclose = () => {
    clearInterval(pings);
    if (socket !== own) return;
    socket = null;
    if (refused) return;
    show({ state: "problem", message: `Roost does not answer at ${gateway}. Trying again.` });
    setTimeout(connect, RETRY_AFTER);
  };
}

async function forget() {
  socket?.close();
  socket = null;
  await chrome.storage.local.remove(["gateway", "token"]);
  await releaseAll();
}

const fromThePopup = {
  share: ({ tab, address }) => share(tab, address),
  unshare: ({ tab }) => unshare(tab),
  async connect({ gateway }) {
    await forget();
    await chrome.storage.local.set({ gateway });
    await show({ state: "connecting" });
    await connect();
  },
  async disconnect() {
    await forget();
    await show({});
  },
};

chrome.runtime.onMessage.addListener((message) => void fromThePopup[message.type](message));
chrome.runtime.onStartup.addListener(connect);
chrome.alarms.onAlarm.addListener(connect); // wakes a worker that was stopped while offline
chrome.alarms.create({ periodInMinutes: 0.5 });
connect();
