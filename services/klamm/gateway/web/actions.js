// Buttons that send commands, and the notices about them.

// A little longer than the gateway waits for a service's answer.
const COMMAND_TIMEOUT_MS = 40_000;
const NOTICE_MS = 8000;
const RESULTS = {
  cancelling: "is being cancelled",
  suspended: "is being suspended",
  resumed: "goes on",
  retried: "is being retried",
  accepted: "was submitted",
  node_cordoned: "is cordoned",
  node_uncordoned: "takes attempts again",
  node_draining: "is being drained",
  schedule_paused: "is paused",
  schedule_resumed: "goes on",
  run_started: "has started a run",
};

let isSending = false;
let noticeTimer = null;

function notify(text, forMs = NOTICE_MS) {
  clearTimeout(noticeTimer);
  say("notice", text);
  if (forMs) noticeTimer = setTimeout(() => say("notice", null), forMs);
}

// `work` returns the notice to show when it is done.
function action(view, label, work, { question, isAllowed }) {
  const onclick = async (event) => {
    // The second click of a double one may land on the button that the first has put there.
    if (event.detail > 1 || isSending || (question && !confirm(question))) return;
    isSending = true;
    notify(`${label}: sending…`, 0);
    try {
      notify(await work());
    } catch (error) {
      const doubt = error.status == null ? ", so it may yet be carried out" : "";
      notify(`${label} did not succeed: ${error.message}${doubt}.`, 2 * NOTICE_MS);
    }
    isSending = false;
    view.refresh();
  };
  return button(label, onclick, isAllowed);
}

async function send(path, options) {
  return (await call("POST", path, { ...options, timeoutMs: COMMAND_TIMEOUT_MS })).body;
}

// Work for `action` that is one command. `subject` is as in "Job a".
function command(subject, path, query) {
  return async () => outcome(subject, await send(path, { query }));
}

function outcome(subject, { type }) {
  if (type === "pending")
    return `${subject}: Kafka has the command, but no service has answered yet.`;
  return `${subject} ${own(RESULTS, type) ?? type}.`;
}
