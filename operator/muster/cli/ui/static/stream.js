// Follows the server's summaries, and knows how far the latest may be believed.

import { filters, query } from "./address.js";
import { now } from "./parts.js";

const PATIENCE = 5; // seconds; the server speaks every second

export class Stream {
  summary = null;
  version = null;
  #source; #query; #filters; #link; #changed;
  #heard = now();
  #received = now();
  #broken = false;

  constructor(changed) {
    this.#changed = changed;
    document.addEventListener("visibilitychange", () => this.#open());
    this.#open();
  }

  get isForTheFilters() {
    return this.#filters === filters();
  }

  get link() {
    const link = this.#link ?? { state: "Connecting", problem: "", age: 0 };
    const age = link.age + now() - this.#received;
    if (!this.#broken && now() - this.#heard < PATIENCE) return { ...link, age };
    return { ...link, age, state: "Disconnected", problem: "muster ui does not answer" };
  }

  follow() {
    if (query() !== this.#query) this.#open();
  }

  #open() {
    this.#source?.close();
    // A browser gives one host only six connections, so a hidden tab lets go of its own.
    if (document.hidden) return;
    const asked = filters();
    this.#query = query();
    this.#source = new EventSource(`events?${this.#query}`);
    this.#source.addEventListener("summary", ({ data }) => {
      [this.summary, this.#filters] = [JSON.parse(data), asked];
      this.#changed(true);
    });
    this.#source.addEventListener("link", ({ data }) => {
      const link = JSON.parse(data);
      [this.#heard, this.#broken] = [now(), false];
      // A server that has just started has no data yet, and cannot vouch for ours.
      if (link.version || link.state === "Stale") [this.#link, this.#received, this.version] = [link, now(), link.version];
      else if (this.#link) this.#link = { ...this.#link, state: "Behind", problem: "muster ui is reading the cluster" };
      this.#changed(false);
    });
    this.#source.onerror = () => {
      this.#broken = true;
      this.#changed(false);
    };
  }
}
