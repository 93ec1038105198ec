//! Types that do not depend on earlier loads.
