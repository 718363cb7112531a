/** Short names for the types that `npm run types` generates from the OpenAPI document. */
import type { components } from "./schema";

type Schemas = components["schemas"];

export type Action = Schemas["Action"];
export type Announcement = Schemas["Announcement"];
export type Attempt = Schemas["Attempt"];
export type CauseKind = Schemas["CauseKind"];
export type ChangeEffect = Schemas["ChangeEffect"];
export type Correction = Schemas["Correction"];
export type DiagnosedBy = Schemas["DiagnosedBy"];
export type Fault = Schemas["Fault"];
export type FaultMode = Schemas["FaultMode"];
export type FleetHost = Schemas["FleetHost"];
export type Frame = Schemas["Frame"];
export type Health = Schemas["Health"];
export type Hold = Schemas["Hold"];
export type Incident = Schemas["Incident"];
export type IncidentOutcome = Schemas["IncidentOutcome"];
export type KChange = Schemas["KChange"];
export type Limit = Schemas["Limit"];
export type LogPattern = Schemas["LogPattern"];
export type Lookup = Schemas["Lookup"];
export type Mode = Schemas["Mode"];
export type NewSilence = Schemas["NewSilence"];
export type Offer = Schemas["Offer"];
export type Overview = Schemas["Overview"];
export type OwnedIncident = Schemas["OwnedIncident"];
export type Point = Schemas["Point"];
export type Preview = Schemas["Preview"];
export type Proof = Schemas["Proof"];
export type Recurrence = Schemas["Recurrence"];
export type RemedyRecord = Schemas["RemedyRecord"];
export type Reply = Schemas["Reply"];
export type Report = Schemas["Report"];
export type ReportedCase = Schemas["ReportedCase"];
export type Resource = Schemas["Resource"];
export type RouteFigures = Schemas["RouteFigures"];
export type SlowRecord = Schemas["SlowRecord"];
export type Series = Schemas["Series"];
export type ServiceLevel = Schemas["ServiceLevel"];
export type ServiceSnapshot = Schemas["ServiceSnapshot"];
export type ServiceStatus = Schemas["ServiceStatus"];
export type Shortage = Schemas["Shortage"];
export type Signal = Schemas["Signal"];
export type SignalSeries = Schemas["SignalSeries"];
export type Stack = Schemas["Stack"];
export type Stage = Schemas["Stage"];
export type State = Schemas["State"];
export type Symptom = Schemas["Symptom"];
export type TrackRecord = Schemas["TrackRecord"];
export type Trigger = Schemas["Trigger"];
export type Verdict = Schemas["Verdict"];

/** A figure that may be unknown. Unknown is never shown as zero. */
export type Figure = number | null | undefined;
