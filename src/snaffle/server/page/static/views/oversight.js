// Trust and alerts.

import { fill, h, redraw } from "../dom.js";
import { button, empty, heading, item, list, notice, pill, section } from "../parts.js";
import { ago, date, dotted, duration } from "../words.js";

const GROUNDS = { person: ["refused", "refused"], guard: ["deny", "denied"], checks: ["ask", "failed checks"] };

export async function trust(view) {
  const body = h("div");
  async function load() {
    const { loosen, standings, errors } = await view.get("trust");
    fill(body,
      !loosen && notice("plain", "Loosening is off. To let a clean record relax an ask, set ", h("code", "loosen = true"), " under ", h("code", "[trust]"), " in snaffle.toml."),
      [...Map.groupBy(standings, (each) => each.requester)].map(([who, rows]) => record(who, rows, errors.filter((each) => each.requester === who))),
      !standings.length && empty("Every agent is on probation", "The rules apply as you wrote them. A record builds up as you answer approvals, and as runs pass their checks."));
  }
  const forgive = ({ agent, model }, time) => view.send("trust/forgive", { agent, model, time }).then(load);
  const level = ({ action, standing }) => item({ badge: pill(standing.level), title: action, detail: `${standing.why} ${standing.change}` });
  const error = (each) => item({
    badge: pill(...GROUNDS[each.ground]),
    title: each.note,
    detail: [date(each.time), each.run && [" · in ", h("a", { href: view.link("runs", each.run) }, "this run")]],
    aside: each.forgiven ? pill("forgiven") : view.may("approver") && button("Forgive", () => forgive(each, each.time)),
  });
  const record = (who, rows, errors) => section(who, list(rows.map(level)), errors.length > 0 && [
    h("div.between", h("h3", "What cost it trust"), view.may("approver") && errors.some((each) => !each.forgiven) && button("Forgive all", () => forgive(errors[0]))),
    list(errors.map(error)),
    h("small", "A forgiven error no longer makes it ask. The clean record that it broke starts again all the same."),
  ]);
  await load();
  return [heading("Trust", "Errors make an agent ask more. A clean record can make it ask less."), body];
}

export async function alerts(view) {
  const body = h("div");
  const load = async () => redraw(body, await view.get("alerts"), draw);
  function state({ name, text, trouble, incident }) {
    const resolve = () => view.send(`alerts/${incident.id}/resolve`).then(load);
    return item({ badge: incident ? pill("firing") : pill("done", "quiet"), title: name, detail: dotted(text, trouble), aside: incident && view.may("approver") && button("Resolve", resolve) });
  }
  const incident = (each) => item({
    badge: pill(each.closed ? "over" : "firing"),
    title: each.alert,
    detail: [each.text, ...(each.done ?? []), each.ending].join(" "),
    aside: h("small", dotted(ago(each.opened), each.closed && `for ${duration(each.closed - each.opened)}`)),
  });
  const draw = (found) => [
    found.alerts.length ? list(found.alerts.map(state)) : empty("No alert is set", "Add one to snaffle.toml:", '[[alerts]]\nname = "errors"\nmetric = "error_rate"\nabove = 0.05'),
    found.incidents.length > 0 && section("Incidents", list(found.incidents.map(incident))),
  ];
  await view.follow(5, load);
  return [heading("Alerts", "Each fires once for an incident, and says when it is over."), body];
}
