/** Short names for the types that `npm run types` generates from the OpenAPI document. */
import type { components } from "./schema";

type Schemas = components["schemas"];

export type Attempt = Schemas["Attempt"];
export type Correction = Schemas["Correction"];
export type DiagnosedBy = Schemas["DiagnosedBy"];
export type Fault = Schemas["Fault"];
export type FaultMode = Schemas["FaultMode"];
export type Health = Schemas["Health"];
export type Incident = Schemas["Incident"];
export type KChange = Schemas["KChange"];
export type Mode = Schemas["Mode"];
export type NewSilence = Schemas["NewSilence"];
export type Overview = Schemas["Overview"];
export type Point = Schemas["Point"];
export type Recurrence = Schemas["Recurrence"];
export type RemedyRecord = Schemas["RemedyRecord"];
export type RouteFigures = Schemas["RouteFigures"];
export type Series = Schemas["Series"];
export type ServiceStatus = Schemas["ServiceStatus"];
export type SignalSeries = Schemas["SignalSeries"];
export type SqlFormat = Schemas["SqlFormat"];
export type Stage = Schemas["Stage"];
export type State = Schemas["State"];
export type Trigger = Schemas["Trigger"];
export type Verdict = Schemas["Verdict"];

/** A figure that may be unknown. Unknown is never shown as zero. */
export type Figure = number | null | undefined;
