// What the console's views are made of.

import { api, button, confirmed, h, markup, toast } from "./dom.js";

export function section(title, items, ifEmpty) {
  return h("section", null, h("h2", null, title),
    items.length ? h("ul.list", null, items) : h("p.empty", null, ifEmpty));
}

export function item(title, details, ...actions) {
  return h("li", null, h(".what", null, h("p.title", null, title), details && h(".muted", null, details)),
    actions.some(Boolean) && h(".actions", null, actions));
}

/** A button that calls a route, tells what came of it, and draws the view again. */
export function action({ redraw }, label, method, path, question) {
  return button(label, async () => {
    if (question && !(await confirmed(question, label))) return;
    const { html } = await api(path, method);
    if (html) toast(markup(html));
    await redraw();
  }, question ? ".danger" : "");
}

export function tabs(label, links, current) {
  return links.length > 1 && h("nav.tabs", { "aria-label": label },
    links.map(([text, href]) => h("a", { href, "aria-current": href === current && "page" }, text)));
}

/** The agent that a view is about, and tabs for the others. */
export function chosenAgent(view, { agents, parts }) {
  const agent = agents.find(({ id }) => id === parts[0]) ?? agents[0];
  const links = agents.map(({ id, name }) => [name, `#/${view}/${id}`]);
  return [agent, tabs("Agents", links, `#/${view}/${agent.id}`)];
}
