mod endings;
mod http1;
mod recovery;
mod script;
