import { Output, Permanent, stage } from "wasmill";

export default stage({
  init({ greeting }) {
    if (typeof greeting !== "string") throw new Permanent("greeting must be a string");
    return { greeting };
  },
  handle(message, { greeting }) {
    const chat = message.json<{ session: string; text: string }>();
    return Output.json({ ...chat, text: `${greeting}, ${chat.session}!` });
  },
});
