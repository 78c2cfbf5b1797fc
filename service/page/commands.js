// Completes the commands that the page offers, so that they reach this service and this stream as they stand.

import { html } from "./dom.js";
import { parentOf } from "./feed.js";

const EVERY_INTERFACE = /(?<=^|\/\/)(\*|0\.0\.0\.0|\[::\])(?=:\d+$)/;
const BARE_COMMAND = /^doastream [a-z]+( [-a-z]+)*$/;
const SWITCH = /set `([a-z_]+)` to (true|false)/g;

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const marked = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

export class Commands {
  #access;
  #ingest;
  #stream;
  #direction;
  #calibration;
  #newCalibration;

  constructor(access, status, feed) {
    this.#access = access;
    this.#ingest = (feed?.pair ?? status.pairs[0]).ingest?.endpoint.replace(EVERY_INTERFACE, location.hostname);
    const waiting = Object.keys(status.streams).find((name) => status.streams[name].state === "never_connected");
    this.#stream = parentOf(feed?.stream ?? waiting ?? ""); // A sub-band is sent and set up through its stream.
    this.#direction = (feed?.newest?.array_shape ?? "line") === "line" ? "--angle DEG" : "--angle DEG --elevation DEG";
    // `doastream calibrate` names a calibration after its file and the time.
    this.#calibration = feed?.newest?.calibration?.match(/^(.+) \d{4}-\S+Z$/)?.[1];
    // It replaces no file, and each calibration raises the settings' number.
    this.#newCalibration = [this.#stream, feed?.newest?.settings_number].filter(Boolean).join("-");
  }

  // Return a command with the flags that it needs here. One that takes the user's own choices only shows its help.
  complete(command) {
    const [, name, ...given] = command.split(" ");
    const { needs_keys: needsKeys, client_keys: folder } = this.#access;
    const keys = needsKeys ? ["--keys", folder ?? "KEYS"] : [];
    const stream = this.#stream ? ["--stream", this.#stream] : [];
    const sending = [...(this.#ingest ? ["--to", this.#ingest] : []), ...stream, ...keys];
    const file = `${(given.includes("--update") && this.#calibration) || this.#newCalibration}.json`;
    const flags = {
      status: ["--http", this.#url],
      simulate: sending,
      replay: sending,
      calibrate: ["--injected", "--calibration", file, ...stream, "--http", this.#url, ...keys],
    };
    return ["doastream", name, ...given, ...(flags[name] ?? ["--help"])].map(quoted).join(" ");
  }

  changeSettings(patch) {
    const token = this.#access.needs_token ? ' -H "Authorization: Bearer $DOASTREAM_TOKEN"' : "";
    const url = quoted(`${this.#url}/v1/streams/${this.#stream}/settings`);
    return `curl -X PATCH${token} -H 'Content-Type: application/json' -d ${quoted(patch)} ${url}`;
  }

  // Return the command as a block to copy, and what must be so before it is run.
  offer(command) {
    const needs = [
      command.includes("--injected") &&
        `Feed one signal to every channel first. For a lone source, put \`${this.#direction}\` in place of \`--injected\`.`,
      command.includes("--update") && "Run it in the folder that holds that file.",
      command.includes("--keys KEYS") && "KEYS is a client's folder from `doastream keygen`.",
      this.#access.needs_token && /--http|^curl/.test(command) && "DOASTREAM_TOKEN must be set.",
    ].filter(Boolean);
    // A line must not break inside a flag.
    const words = command.split(" ").map((word, index) => [index > 0 && " ", html("span", {}, word)]);
    return [html("code", { class: "command" }, words), needs.length > 0 && html("small", {}, marked(needs.join(" ")))];
  }

  // The service's advice marks names, commands and patches with backquotes. The last two are then offered in full.
  prose(text) {
    const parts = text.split("`").filter((_, index) => index % 2);
    const commands = [
      ...parts.filter((part) => BARE_COMMAND.test(part)).map((command) => this.complete(command)),
      ...parts.filter((part) => part.startsWith("{")).map((patch) => this.changeSettings(patch)),
      ...[...text.matchAll(SWITCH)].map(([, name, value]) => this.changeSettings(`{"${name}":${value}}`)),
    ];
    return [marked(text.replaceAll("`doastream ", "`")), commands.map((command) => this.offer(command))];
  }

  get #url() {
    const { http } = this.#access;
    return EVERY_INTERFACE.test(http) ? new URL(".", location).href.slice(0, -1) : `http://${http}`;
  }
}
