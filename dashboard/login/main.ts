import "../x.css";console.log(1)
