// The controls. Each sends a request, and shows the reason if it is refused.

import { byId, setOptions, setText } from "./dom.js";

const INTACT = { drop: 0, dead: [], frozen: [], spikes: 0, delay_s: 0, duplicates: 0, reorder: 0, clock_offset_s: 0, filter: null };
const DAMAGE = {
  none: () => ({}),
  "10% of frames dropped": () => ({ drop: 0.1 }),
  "a dead PMU": (buses) => ({ dead: buses.slice(0, 1) }),
  "a frozen PMU": (buses) => ({ frozen: buses.slice(0, 1) }),
  spikes: () => ({ spikes: 0.02 }),
  "200 ms of delay": () => ({ delay_s: 0.2 }),
  duplicates: () => ({ duplicates: 0.1 }),
  reordering: () => ({ reorder: 0.05 }),
  "clock 1 s ahead": () => ({ clock_offset_s: 1 }),
  "P-class filter": () => ({ filter: "P" }),
  "M-class filter": () => ({ filter: "M" }),
};
const SPEEDS = [[0.1, "0.1×"], [0.5, "0.5×"], [1, "1×"], [2, "2×"], [10, "10×"], [0, "max"]];

/** `view` is the page's live state: its source, grid, status and recent frames. */
export function wireControls(view) {
  async function send(control) {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${byId("token").value}`.trim() };
    const body = JSON.stringify({ type: "control", source: view.source, ...control });
    const response = await fetch("control", { method: "POST", headers, body }).catch(() => null);
    setText("refusal", !response ? "The server cannot be reached." : response.ok ? "" : await response.text());
  }
  const onSubmit = (id, make) =>
    byId(id).addEventListener("submit", (event) => {
      event.preventDefault();
      send(make());
    });

  setOptions("damage", Object.keys(DAMAGE).map((name) => [name]));
  setOptions("speed", SPEEDS);
  onSubmit("fault-form", () => ({ fault: [...JSON.parse(byId("fault").value), byId("duration").valueAsNumber / 1000] }));
  onSubmit("noise-form", () => {
    const snr_db = byId("snr").value === "" ? null : byId("snr").valueAsNumber;
    return { impairments: { ...INTACT, snr_db, ...DAMAGE[byId("damage").value](view.recent.buses) } };
  });
  onSubmit("scenario-form", () => ({ scenario: byId("scenario").value }));
  onSubmit("replay-form", () => ({ recording: byId("recording").value, loop: byId("loop").checked }));
  byId("rollback").onclick = () => send({ rollback: view.grid });
  byId("pause").onclick = () => send({ paused: !view.status?.paused });
  byId("speed").onchange = () => send({ speed: Number(byId("speed").value) });
  byId("loop").onchange = () => view.status?.recording && send({ loop: byId("loop").checked });
  byId("seek").onchange = () => send({ seek_s: byId("seek").valueAsNumber });
}

export function offerChoices({ grid, recordings, needs_token }) {
  const lines = (grid?.branches ?? []).filter((branch) => !branch.transformer && !branch.islands);
  setOptions("fault", lines.flatMap(({ name, ends }) => ends.map((bus) => [JSON.stringify([bus, name]), `bus ${bus}, trip ${name}`])));
  setOptions("scenario", (grid?.scenarios ?? []).map((name) => [name]));
  setOptions("recording", recordings.map((name) => [name]));
  byId("token-field").hidden = !needs_token;
  for (const control of document.querySelectorAll("#fault-form button, #scenario-form button")) control.disabled = !grid;
}

export function showStatus(status) {
  const damage = Object.entries(status.impairments).filter(([name, value]) => name === "snr_db" || (name !== "seed" && value));
  const parts = [status.recording ?? status.scenario, ...damage.map(([name, value]) => (name === "snr_db" ? `${value} dB` : name))];
  setText("playing", parts.filter(Boolean).join(" · ") || "–");
  setText("pause", status.paused ? "Resume" : "Pause");
  const [seek, speed] = [byId("seek"), byId("speed")];
  seek.disabled = !status.recording;
  seek.max = status.length_s ?? Math.max(60, 2 * status.position_s);
  if (document.activeElement !== seek) seek.value = status.position_s;
  if (status.recording && document.activeElement !== byId("loop")) byId("loop").checked = status.loop;
  setOptions("speed", SPEEDS.some(([value]) => value === status.speed) ? SPEEDS : [...SPEEDS, [status.speed, `${status.speed}×`]]);
  if (document.activeElement !== speed) speed.value = status.speed;
}
