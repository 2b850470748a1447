// Calls the gateway's API. The browser adds the session's cookie.

export const UNREACHABLE = "The gateway does not answer. Check that it is running.";

export class Refusal extends Error {
  /** `body` has the API's form, or that of WebHDFS. A `status` of 0 stands for no answer. */
  constructor(status, body) {
    super(body?.error ?? body?.RemoteException?.message ?? `The gateway answered ${status}.`);
    this.status = status;
    this.exception = body?.RemoteException?.exception;
  }
}

export const apiUrl = (name, parameters) => `api/${name}?${new URLSearchParams(parameters)}`;

/** Gives the response, or throws a `Refusal`. `options` are those of `fetch`. */
export async function request(name, parameters, options) {
  const response = await fetch(apiUrl(name, parameters), options).catch(() => {
    throw new Refusal(0, { error: UNREACHABLE });
  });
  if (response.ok) return response;
  if (response.status === 401 && name !== "session") dispatchEvent(new Event("session-ended"));
  throw new Refusal(response.status, await response.json().catch(() => null));
}

export const call = async (...args) => (await request(...args)).json();
