// Runs beside a page's own scripts, in a world that they cannot reach. page.py calls these.
globalThis.roost ??= (() => {
  const MAX_TEXT = 500_000, MAX_MARKUP = 3_000_000, MAX_FILE = 10_000_000, MAX_OPTIONS = 30;
  const QUIET = 150, PATIENCE = 3_000; // milliseconds
  const ROLES = { BUTTON: "button", SUMMARY: "button", SELECT: "select", TEXTAREA: "textbox" };
  const BUTTONS = ["button", "submit", "reset", "image"];
  const PICKED = ["date", "time", "datetime-local", "month", "week", "color", "range"];
  const WIDGET =
    /^(button|link|checkbox|radio|switch|tab|option|menuitem\w*|combobox|\w+box|slider|treeitem)$/;
  const elements = new Map(), refs = new WeakMap();
  let lastRef = 0;

  const tidy = (text, limit = 200) => (text ?? "").replace(/\s+/g, " ").trim().slice(0, limit);
  const quoted = (text, limit) => JSON.stringify(tidy(text, limit));
  const isFrame = (node) => /^I?FRAME$/.test(node.tagName);
  const styleOf = (node) => node.ownerDocument.defaultView.getComputedStyle(node);

  function roleOf(node, style) {
    const given = node.getAttribute("role") ?? "";
    if (WIDGET.test(given) && given !== "listbox") return given;
    if (node.tagName === "A" && node.hasAttribute("href")) return "link";
    if (node.tagName === "INPUT") {
      if (BUTTONS.includes(node.type)) return "button";
      return node.type === "text" ? "textbox" : node.type;
    }
    if (node.isContentEditable) return "textbox";
    const pointed = style.cursor === "pointer" || node.hasAttribute("onclick");
    const isLeaf = () => !node.control && !node.querySelector("a, button, input, select, textarea");
    return ROLES[node.tagName] ?? (pointed && isLeaf() ? "clickable" : null);
  }

  function nameOf(node) {
    const ids = node.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
    const ownWords = (label) =>
      [...label.childNodes].filter((each) => !each.contains(node)).map((each) => each.textContent);
    const candidates = [
      ids.map((id) => node.getRootNode().getElementById(id)?.textContent).join(" "),
      node.getAttribute("aria-label"),
      [...(node.labels ?? [])].flatMap(ownWords).join(" "),
      node.matches("select, textarea") || node.isContentEditable ? "" : node.innerText,
      BUTTONS.includes(node.type) ? node.value : "",
      ...["placeholder", "title", "alt", "name"].map((key) => node.getAttribute(key)),
      node.querySelector("img[alt]")?.alt,
    ];
    return candidates.find((text) => tidy(text));
  }

  function stateOf(node, role) {
    const is = (state) => node[state] === true || node.getAttribute(`aria-${state}`) === "true";
    const states = ["checked", "selected", "expanded", "disabled", "required"].filter(is);
    const value = node.isContentEditable ? node.innerText : node.value;
    if (node.tagName === "SELECT") {
      const labels = (options) => [...options].slice(0, MAX_OPTIONS).map((o) => quoted(o.label));
      const more = node.length > MAX_OPTIONS ? " …" : "";
      states.push(`= ${labels(node.selectedOptions)} of ${labels(node.options)}${more}`);
    } else if (role === "link") states.push(tidy(node.getAttribute("href"), 120));
    else if (value && !["button", "checkbox", "radio"].includes(role)) {
      states.push(node.type === "password" ? "filled" : `= ${quoted(String(value))}`);
    }
    return states;
  }

  function childrenOf(node) {
    if (isFrame(node)) return [node.contentDocument.documentElement];
    if (node.tagName === "SLOT" && node.assignedNodes().length) return node.assignedNodes();
    if (node.tagName === "DETAILS" && !node.open) return node.querySelectorAll(":scope > summary");
    return (node.shadowRoot ?? node).childNodes;
  }

  function snapshot(refsUsed, onlyControls) {
    lastRef = Math.max(lastRef, refsUsed);
    const lines = [];
    let words = "";
    const endLine = () => {
      if (!onlyControls && /[^#|\s]/.test(words)) lines.push(tidy(words, MAX_TEXT));
      words = "";
    };
    const visit = (node, shown) => {
      if (Object.prototype.toString.call(node) === "[object HTMLFormElement]") {
        // Its fields' names hide its own properties, like `childNodes`.
        const style = getComputedStyle(node);
        const children = Reflect.get(Node.prototype, "childNodes", node);
        if (style.display === "none") return;
        for (const child of children) visit(child, style.visibility === "visible");
        return endLine();
      }
      if (node.nodeType === Node.TEXT_NODE && shown) words += node.data;
      if (node.nodeType !== Node.ELEMENT_NODE || node.tagName === "NOSCRIPT") return;
      const style = styleOf(node), visible = style.visibility === "visible";
      if (style.display === "none") return;
      const role = visible && roleOf(node, style);
      if (role) {
        if (!refs.has(node)) refs.set(node, `e${++lastRef}`);
        elements.set(refs.get(node), new WeakRef(node));
        endLine();
        const name = quoted(nameOf(node), 2_000); // a whole card can be one link
        lines.push([`[${refs.get(node)}]`, role, name, ...stateOf(node, role)].join(" "));
        if (!node.shadowRoot && !node.querySelector("input")) return;
      } else if (isFrame(node) && !node.contentDocument?.documentElement) {
        endLine();
        lines.push(`(a frame from another site: ${tidy(node.src)})`);
        return;
      }
      const isBlock = !/^(inline|contents|table-cell)/.test(style.display) || node.tagName === "BR";
      if (isBlock) endLine();
      if (/^H[1-6]$/.test(node.tagName)) words += `${"#".repeat(node.tagName[1])} `;
      if (style.display === "table-cell" && words.trim()) words += " | ";
      if (node.tagName === "IMG" && node.alt && visible) words += ` (image: ${node.alt}) `;
      for (const child of childrenOf(node)) visit(child, visible);
      if (isBlock) endLine();
    };
    if (document.documentElement) visit(document.documentElement, true);
    if (!lines.length) lines.push(`(Nothing to show in this ${document.contentType}.)`);
    const text = lines.join("\n"), rest = "\n(The page is too long to show more of it.)";
    return [text.length < MAX_TEXT ? text : text.slice(0, MAX_TEXT) + rest, lastRef];
  }

  function find(ref) {
    const node = elements.get(ref)?.deref();
    if (!node?.isConnected) throw `There is no ${ref} on the page now. Take a new snapshot.`;
    if (node.disabled) throw `${ref} is disabled.`;
    node.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    return node;
  }

  function pointAt(ref) {
    const control = find(ref);
    // A styled checkbox is often hidden, or lies under its label.
    for (const node of [control, ...(control.labels ?? [])]) {
      const box = [...node.getClientRects()].find((each) => each.width && each.height);
      if (!box) continue;
      let x = box.x + box.width / 2, y = box.y + box.height / 2;
      const hit = node.getRootNode().elementFromPoint(x, y);
      if (!node.contains(hit) && hit !== node.getRootNode().host) continue;
      for (let view = node.ownerDocument.defaultView; view.frameElement; view = view.parent) {
        const frame = view.frameElement, at = frame.getBoundingClientRect();
        x += at.x + frame.clientLeft;
        y += at.y + frame.clientTop;
      }
      return { x, y };
    }
    throw `${ref} is hidden, or something covers it. Close that first.`;
  }

  function announce(node) {
    for (const type of ["input", "change"]) node.dispatchEvent(new Event(type, { bubbles: true }));
  }

  // Whether the text is still to be typed.
  function prepareToType(ref, text) {
    const node = find(ref);
    if (PICKED.includes(node.type)) {
      node.value = text;
      if (node.value !== text) throw `${ref} does not take that as a ${node.type}.`;
      announce(node);
      return false;
    }
    if (!node.matches(":read-write")) throw `${ref} does not take text.`;
    node.focus();
    if (node.select) node.select();
    else node.ownerDocument.getSelection().selectAllChildren(node);
    if (!text) node.ownerDocument.execCommand("delete");
    return Boolean(text);
  }

  function select(ref, wanted) {
    const node = find(ref), same = (text) => tidy(text).toLowerCase() === tidy(wanted).toLowerCase();
    if (node.tagName !== "SELECT") throw `${ref} is not a select. Click it, and then its option.`;
    const options = [...node.options].filter((each) => !each.disabled);
    const option = options.find((o) => same(o.label)) ?? options.find((o) => same(o.value));
    if (!option) throw `${ref} has no such option.`;
    option.selected = true;
    announce(node);
  }

  function scroll(ref, direction) {
    if (ref && !direction) return void find(ref);
    let node = ref ? find(ref) : document.elementFromPoint(innerWidth / 2, innerHeight / 2);
    const scrolls = () =>
      node.scrollHeight > node.clientHeight && /auto|scroll/.test(styleOf(node).overflowY);
    while (node && !scrolls()) node = node.parentElement;
    if (!node || node === document.body) node = document.scrollingElement;
    const step = 0.9 * node.clientHeight, all = node.scrollHeight;
    const top = { down: step, up: -step, bottom: all, top: -all }[direction || "down"];
    if (top === undefined) throw "Scroll up, down, top or bottom.";
    node.scrollBy({ top, behavior: "instant" });
  }

  // Resolves once the page has loaded and stopped changing, or has had its time.
  const settled = () =>
    new Promise((resolve) => {
      const began = Date.now();
      let changed = began;
      const observer = new MutationObserver(() => (changed = Date.now()));
      observer.observe(document, { subtree: true, childList: true, characterData: true });
      const timer = setInterval(() => {
        const isQuiet = document.readyState === "complete" && Date.now() - changed >= QUIET;
        if (!isQuiet && Date.now() - began < PATIENCE) return;
        clearInterval(timer);
        observer.disconnect();
        resolve();
      }, QUIET / 3);
    });

  async function download(url) {
    const response = await fetch(url).catch(() => {
      throw "This page cannot fetch that. Go to its site first, or click its link.";
    });
    if (!response.ok) throw `The server answered ${response.status}.`;
    const chunks = [];
    let size = 0;
    for await (const chunk of response.body) {
      if ((size += chunk.length) > MAX_FILE) throw `It is over the limit of ${MAX_FILE / 1e6} MB.`;
      chunks.push(chunk);
    }
    const reader = new FileReader();
    reader.readAsDataURL(new Blob(chunks));
    await new Promise((resolve) => (reader.onloadend = resolve));
    const given = response.headers.get("content-disposition")?.match(/filename="?([^";]+)/)?.[1];
    const name = given ?? new URL(response.url).pathname.split("/").pop();
    return [name || "download", reader.result.split(",")[1] ?? ""];
  }

  return {
    ...{ snapshot, pointAt, prepareToType, select, scroll, settled, download },
    focus: (ref) => find(ref).focus(),
    back: () => history.back(),
    about: () => [location.href.slice(0, 500), tidy(document.title)],
    markup: () => document.documentElement.outerHTML.slice(0, MAX_MARKUP),
  };
})();
