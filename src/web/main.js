// The only module that runs code as it loads.
import { App } from "./app.js";

new App().start();
