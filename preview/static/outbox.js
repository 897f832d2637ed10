// What is to be saved. Each message waits in this tab, in order, until the server has answered it.
// The server takes a message once, however often it comes, so one without a reply is sent again.

import { ask, pause, say } from "./dom.js";
import { recall, remember } from "./memory.js";
import { state } from "./run.js";

const [PATIENCE_MS, RETRY_MS, SLOW_MS] = [8000, 1500, 400];
const REFUSALS = [400, 404, 422];

export class Outbox {
  // `settle(message, reply)` is awaited for each message, with an Error as the reply if it was refused.
  // `changed()` is called whenever one has come or gone.
  constructor(path, settle, changed) {
    Object.assign(this, { path, settle, changed, waiting: recall("outbox", []) });
    addEventListener("beforeunload", (event) => this.waiting.length && event.preventDefault());
    setTimeout(() => this.flush());
  }

  send(message) {
    this.keep([...this.waiting, message]);
    this.flush();
  }

  keep(waiting) {
    remember("outbox", (this.waiting = waiting));
    this.changed();
  }

  // A promise that nothing waits any more.
  flush() {
    return (this.flushing ??= this.sendAll().finally(() => {
      this.flushing = null;
      if (this.waiting.length) return this.flush();
    }));
  }

  async sendAll() {
    const slow = setTimeout(() => this.waiting.length && !this.trouble && say("saving", "Saving…"), SLOW_MS);
    while (this.waiting.length) {
      try {
        await this.settle(this.waiting[0], await this.post(this.waiting[0]));
        this.keep(this.waiting.slice(1));
      } catch (error) {
        this.trouble = error;
        say("saving", `Not saved yet. ${error.message} Keep this tab open: it tries again.`);
        await pause(RETRY_MS);
      }
    }
    clearTimeout(slow);
    say("saving", (this.trouble = null));
  }

  // A server that was started anew has another secret, which any tab that opens it passes on.
  get reach() {
    return { patience: PATIENCE_MS, token: localStorage.getItem("token") ?? undefined };
  }

  post(message) {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message), priority: "high" };
    return ask(`${this.path}?run=${state.run}`, { ...request, ...this.reach }).catch((error) => {
      if (REFUSALS.includes(error.status)) return error;
      throw error;
    });
  }
}
